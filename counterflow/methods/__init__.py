"""The counterfactual search methods. Reading their registry imports every module here."""
