"""The model that a search delivers: fitted members under a meta-model, with its intervals."""
