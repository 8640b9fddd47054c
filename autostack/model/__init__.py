"""What a search delivers: fitted members under a meta-learner."""
