"""Training: the learner loop, its objectives, rollout actors and recipes."""
