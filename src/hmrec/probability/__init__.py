"""The probability that a customer buys an article in a period: P(buys anything) * P(buys the article | buys anything).

A ranker's score depends on the other candidates, and so on the filters. Both factors are therefore pointwise models of
their own, which depend only on the transactions before the cutoff, and not on the experiment.
"""
