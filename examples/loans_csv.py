"""Write the built-in synthetic loan applications as one table, synthetic-loans.csv."""

import pandas as pd

from training.sources import load_source

graph = load_source("loans").graph
table, first = pd.DataFrame({"id": graph.ids}), 0
for feature in graph.features:
    values = graph.x[:, first : first + feature.width]
    first += feature.width
    if feature.categories:
        table[feature.name] = [feature.categories[place] for place in values.argmax(1)]
    else:
        table[feature.name] = values[:, 0]
table["instalment"] = (table["amount"] / table["months"]).round()
table["decision"] = [graph.classes[label] for label in graph.labels]
table["friends"] = pd.Series(graph.edges[1]).astype(str).groupby(graph.edges[0]).agg(";".join)
table["synthetic"] = True  # So that a model of this table, and its letters, say so.
table.to_csv("synthetic-loans.csv", index=False, float_format="%g")
