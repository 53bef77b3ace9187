"""What every policy has to do, ours or a plug-in's. See docs/plugins.md."""

from policy.conformance.checks import CHECKS, Nonconforming
from policy.conformance.sandbox import Sandbox
from policy.conformance.subject import Subject

__all__ = ["CHECKS", "Nonconforming", "Sandbox", "Subject"]
