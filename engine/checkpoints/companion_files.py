"""The files beside a model's weights and `config.json` that the engine or transformers' tokenizer reads."""

# Globs, relative to the model's folder.
COMPANION_FILES = (
    "hf_quant_config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer.*.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "merges.txt",
    "tokenizer.model",
    "tekken.json",
    "chat_template.jinja",
    "chat_template.json",
    "additional_chat_templates/*.jinja",
)
