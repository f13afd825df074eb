"""What the explainers share: the goal, the feasible set, the line search and the budget."""
