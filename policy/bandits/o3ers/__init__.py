"""O³ERS: latent vectors of users, items and tags, learned online, with upper confidence bounds."""

from policy.bandits.o3ers.policy import O3ers

__all__ = ["O3ers"]
