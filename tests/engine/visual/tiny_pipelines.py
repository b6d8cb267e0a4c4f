"""Whole diffusers pipelines, text encoders included, around the tiny transformers."""

import diffusers
import torch
import transformers
from diffusers.pipelines.ltx2.vocoder import LTX2Vocoder
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.engine.visual.tiny import TEXT_WIDTH, transformer

_WORDS = ["<pad>", "</s>", "<unk>", "<|vision_start|>", "a", "red", "blue", "cat", "boat"]
_T5 = {"vocab_size": 16, "d_model": TEXT_WIDTH, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
_TEXT = {"vocab_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
_IMAGE_VAE = {
    "block_out_channels": (4,) * 3,
    "down_block_types": ("DownEncoderBlock2D",) * 3,
    "up_block_types": ("UpDecoderBlock2D",) * 3,
    "latent_channels": 16,
    "norm_num_groups": 1,
    "mid_block_add_attention": False,
}

_IMAGE = {"height": 32, "width": 32, "num_inference_steps": 2, "max_sequence_length": 8}
# The smallest call of each pipeline.
OPTIONS = {
    "flux1": _IMAGE,
    "flux2": _IMAGE | {"text_encoder_out_layers": [1]},
    "qwen_image": _IMAGE,
    "wan": _IMAGE | {"num_frames": 5},
    "ltx2": _IMAGE | {"height": 64, "width": 64, "num_frames": 9, "spatio_temporal_guidance_blocks": [1]},
    "cosmos3": {"height": 32, "width": 32, "num_frames": 5, "num_inference_steps": 2},
}


def save(family, folder):
    """Write the family's pipeline as diffusers does, in bfloat16."""
    model = transformer(family)
    torch.manual_seed(0)
    builders = (_flux1, _flux2, _wan, _ltx2, _cosmos3, _qwen_image)
    pipeline = {builder.__name__: builder for builder in builders}[f"_{family}"](model)
    pipeline.to(torch.bfloat16).save_pretrained(folder)
    if family == "ltx2":
        upsampler = diffusers.LTX2LatentUpsamplerModel(mid_channels=32, num_blocks_per_stage=1)
        upsampler.save_pretrained(folder / "latent_upsampler")


def _tokenizer():
    words = Tokenizer(models.WordLevel({word: index for index, word in enumerate(_WORDS)}, unk_token="<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words,
        pad_token="<pad>",
        eos_token="</s>",
        unk_token="<unk>",
        model_max_length=8,
        chat_template="{{ messages[-1].content }}",
    )


def _flux1(model):
    clip = transformers.CLIPTextConfig(
        **_TEXT, hidden_size=32, bos_token_id=0, eos_token_id=2, pad_token_id=0
    )
    return diffusers.FluxPipeline(
        transformer=model,
        scheduler=diffusers.FlowMatchEulerDiscreteScheduler(),
        vae=diffusers.AutoencoderKL(**_IMAGE_VAE, shift_factor=0.0),
        text_encoder=transformers.CLIPTextModel(clip),
        text_encoder_2=transformers.T5EncoderModel(transformers.T5Config(**_T5)),
        tokenizer=_tokenizer(),
        tokenizer_2=_tokenizer(),
    )


def _qwen3():
    config = transformers.Qwen3Config(**_TEXT, hidden_size=TEXT_WIDTH, num_key_value_heads=1, head_dim=8)
    return transformers.Qwen3ForCausalLM(config)


def _flux2(model):
    return diffusers.Flux2KleinPipeline(
        transformer=model.from_config(model.config, guidance_embeds=False),
        scheduler=diffusers.FlowMatchEulerDiscreteScheduler(),
        vae=diffusers.AutoencoderKLFlux2(**_IMAGE_VAE),
        text_encoder=_qwen3(),
        tokenizer=_tokenizer(),
        is_distilled=True,
    )


def _qwen_image(model):
    return diffusers.QwenImagePipeline(
        transformer=model,
        scheduler=diffusers.FlowMatchEulerDiscreteScheduler(),
        vae=diffusers.AutoencoderKLQwenImage(base_dim=4, dim_mult=[1] * 4, num_res_blocks=1),
        text_encoder=_qwen3(),
        tokenizer=_tokenizer(),
    )


def _wan_vae(channels):
    statistics = {"latents_mean": [0.0] * channels, "latents_std": [1.0] * channels}
    return diffusers.AutoencoderKLWan(
        base_dim=4, z_dim=channels, dim_mult=[1] * 4, num_res_blocks=1, **statistics
    )


def _flow_unipc():
    return diffusers.UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True)


def _wan(model):
    return diffusers.WanPipeline(
        transformer=model,
        scheduler=_flow_unipc(),
        vae=_wan_vae(16),
        text_encoder=transformers.UMT5EncoderModel(transformers.UMT5Config(**_T5)),
        tokenizer=_tokenizer(),
    )


def _cosmos3(model):
    return diffusers.Cosmos3OmniPipeline(
        transformer=model,
        scheduler=_flow_unipc(),
        vae=_wan_vae(48),
        text_tokenizer=_tokenizer(),
        enable_safety_checker=False,
    )


def _ltx2(model):
    gemma = transformers.Gemma3TextConfig(**_TEXT, hidden_size=TEXT_WIDTH, num_key_value_heads=1, head_dim=8)
    connector = {
        "num_attention_heads": 2,
        "attention_head_dim": 48,
        "num_layers": 1,
        "num_learnable_registers": 4,
    }
    connectors = {
        f"{kind}_connector_{key}": value for kind in ("video", "audio") for key, value in connector.items()
    }
    return diffusers.LTX2Pipeline(
        # The audio decoder is as wide as the audio latents, and 128 channels take a CPU seconds.
        transformer=model.from_config(model.config, audio_in_channels=16, audio_out_channels=16),
        scheduler=diffusers.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True, shift_terminal=0.1),
        vae=diffusers.AutoencoderKLLTX2Video(
            block_out_channels=(16,) * 4,
            decoder_block_out_channels=(8, 16, 32),
            layers_per_block=(1,) * 5,
            decoder_layers_per_block=(1,) * 4,
            spatial_compression_ratio=32,
            temporal_compression_ratio=8,
        ),
        audio_vae=diffusers.AutoencoderKLLTX2Audio(
            base_channels=16, latent_channels=1, ch_mult=(1, 1, 1), num_res_blocks=1
        ),
        vocoder=LTX2Vocoder(
            hidden_channels=8,
            upsample_kernel_sizes=[4],
            upsample_factors=[2],
            resnet_kernel_sizes=[3],
            resnet_dilations=[[1]],
        ),
        connectors=diffusers.LTX2TextConnectors(
            caption_channels=TEXT_WIDTH, text_proj_in_factor=2, **connectors
        ),
        text_encoder=transformers.Gemma3TextModel(gemma),
        tokenizer=_tokenizer(),
    )
