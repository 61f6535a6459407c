"""Topic CVaR (Oren et al. 2019): training on the topics that fall furthest short of what they allow."""
