"""Topic CVaR (Oren et al. 2019): training on the topics whose loss is furthest above their baseline."""
