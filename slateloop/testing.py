"""What the tests of your own policy need. See docs/plugins.md."""

from policy.conformance import CHECKS, Nonconforming, Sandbox, Subject

__all__ = ["CHECKS", "Nonconforming", "Sandbox", "Subject"]
