"""Settings of the inference runtime."""

from typing import Literal

from pydantic import Field

from masthead_shared.settings import Section


class RuntimeSettings(Section):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` selects CUDA if torch is installed and can run on a GPU, and otherwise the CPU."""
    cpu_engine: Literal["onnx", "torch", "gpu-rehearsal"] = "onnx"
    """The CPU inference engine. The non-default ones are slower: `gpu-rehearsal` tests the CUDA code path."""
    half_precision: bool = True
    """Whether a GPU runs convolutions in float16. Boxes are always decoded in float32."""
    threads: int = Field(1, ge=1)
    """CPU threads per network. More reduce keyframe latency, but take cores from the other stages."""
