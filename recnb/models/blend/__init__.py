"""The default model: a sequence network whose best items a small ranker puts in order."""
