"""The looks model: it scores from their photos how well two articles complement each other in an outfit.

It follows Retail Rocket's account of a Siamese network for related products.
"""
