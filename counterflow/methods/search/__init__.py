"""The parts that the methods share: the objective, the feasible set, the line search and the budget."""
