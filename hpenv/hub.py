"""Pretrained weights from the Hugging Face hub."""

from hpenv.errors import InputError


def downloaded(model: str, advice: str) -> str:
    """The path of a model's weights, which are fetched once. `advice` says what to do if they cannot be."""
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(model, "model.safetensors")
    except Exception as error:  # its errors share no narrower base
        raise InputError(f"{model}: cannot be downloaded; {advice}") from error
