"""Annotated video: readers, generated video and the decoded-frame cache."""

from hpenv.data.datasets import open_dataset
from hpenv.data.generated import generated_dataset
from hpenv.data.sequence import Sequence

__all__ = ["Sequence", "generated_dataset", "open_dataset"]
