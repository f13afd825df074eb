"""From a PyG model to a plotted counterfactual. The graph is synthetic, so nothing is downloaded."""

import torch
from torch_geometric.datasets import FakeDataset
from torch_geometric.nn.models import GraphSAGE
from torch_geometric.seed import seed_everything

from counterflow.node_model import NodeModel
from counterflow.queries import CounterfactualQuery

seed_everything(0)
data = FakeDataset(avg_num_nodes=300, avg_degree=4, num_channels=8, num_classes=3, task="node")[0]
module = GraphSAGE(data.num_features, hidden_channels=16, num_layers=2, out_channels=3)
optimiser = torch.optim.Adam(module.parameters(), lr=0.02)
for _ in range(60):
    optimiser.zero_grad()
    torch.nn.functional.cross_entropy(module(data.x, data.edge_index), data.y).backward()
    optimiser.step()

model = NodeModel.from_pyg(module, data)
answer = model.explain(CounterfactualQuery(node_id=7))
print(answer)

edited = answer.apply(data)
predicted = int(module.eval()(edited.x, edited.edge_index)[7].argmax())
print(f"On the edited graph, the module itself predicts class {predicted}.")
answer.plot().figure.savefig("counterfactual.png")
