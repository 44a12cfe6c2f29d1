"""The tagger: a multi-task classifier that predicts an article's attributes from its photo."""
