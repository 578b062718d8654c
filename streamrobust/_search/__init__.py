"""Find the rule on rows in memory: the bound on tails, and the groups beyond valleys."""
