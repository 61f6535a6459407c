"""Tiny models whose tokenisers have the files that their popular namesakes have on the Hub."""

import json
import string

import sentencepiece
import torch
from tokenizers import ByteLevelBPETokenizer, processors
from transformers import AutoConfig, AutoModel, AutoTokenizer

from shiftsweep.trainables.testing.data import VOCABULARY

TEXT = [" ".join(VOCABULARY[start::3]) for start in range(3)] * 20 + [string.ascii_letters + ".,!"]
BERT_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
ROBERTA_TOKENS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]


def word_pieces(folder, special):
    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    (folder / "vocab.txt").write_text("\n".join(dict.fromkeys([*special, *letters, *VOCABULARY])))


def byte_pairs(special):
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(TEXT, vocab_size=400, special_tokens=special, show_progress=False)
    return tokenizer


def modernbert_json(folder):
    tokenizer = byte_pairs(BERT_TOKENS)
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.save(str(folder / "tokenizer.json"))


def sentence_pieces(file, **options):
    with file.open("wb") as writer:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(TEXT),
            model_writer=writer,
            vocab_size=400,
            hard_vocab_limit=False,
            minloglevel=2,
            **options,
        )


def fast_bpe(folder):
    merges, pieces = [], [f"{letter}{end}" for letter in string.ascii_letters for end in ("", "@@")]
    for word in (word for word in VOCABULARY if len(word) == 3):
        merges += [f"{word[0]} {word[1]} 1", f"{word[:2]} {word[2]}</w> 1"]
        pieces += [f"{word[:2]}@@", word]
    (folder / "bpe.codes").write_text("".join(f"{merge}\n" for merge in dict.fromkeys(merges)))
    (folder / "vocab.txt").write_text("".join(f"{piece} 1\n" for piece in dict.fromkeys(pieces)))


_DEBERTA_IDS = {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3, "user_defined_symbols": ["[MASK]"]}
_DEBERTA_IDS |= {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"}
_ALBERT_IDS = {"pad_id": 0, "unk_id": 1, "bos_id": -1, "eos_id": -1, "control_symbols": BERT_TOKENS[2:]}
# Each has its model type, and a function that writes its tokeniser into a folder.
MODELS = {
    "BERT": ("bert", lambda folder: word_pieces(folder, BERT_TOKENS)),
    "RoBERTa": ("roberta", lambda folder: byte_pairs(ROBERTA_TOKENS).save_model(str(folder))),
    "XLM-R": ("xlm-roberta", lambda folder: sentence_pieces(folder / "sentencepiece.bpe.model")),
    "DeBERTa-v3": ("deberta-v2", lambda folder: sentence_pieces(folder / "spm.model", **_DEBERTA_IDS)),
    "ModernBERT": ("modernbert", modernbert_json),
    "ELECTRA": ("electra", lambda folder: word_pieces(folder, BERT_TOKENS)),
    "ALBERT": ("albert", lambda folder: sentence_pieces(folder / "spiece.model", **_ALBERT_IDS)),
    "MPNet": ("mpnet", lambda folder: word_pieces(folder, [*ROBERTA_TOKENS, "[UNK]"])),
    "BERTweet": ("roberta", fast_bpe),
    "GPT-2": ("gpt2", lambda folder: byte_pairs(["<|endoftext|>"]).save_model(str(folder))),
    "Llama": (
        "llama",
        lambda folder: sentence_pieces(folder / "tokenizer.model", model_type="bpe", byte_fallback=True),
    ),
    "Qwen": ("qwen2", lambda folder: byte_pairs(["<|endoftext|>"]).save_model(str(folder))),
}
_TOKENIZER_CONFIGS = {
    "BERTweet": {"tokenizer_class": "BertweetTokenizer"},
    "Llama": {"tokenizer_class": "LlamaTokenizer"},
    "ModernBERT": {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": ["input_ids", "attention_mask"],
        **{f"{token.strip('[]').lower()}_token": token for token in BERT_TOKENS},
    },
}
_CONFIGS = {
    "DeBERTa-v3": {"relative_attention": True, "position_buckets": 8, "pos_att_type": ["p2c", "c2p"]},
    "RoBERTa": {"type_vocab_size": 1},
    "XLM-R": {"type_vocab_size": 1},
    "BERTweet": {"type_vocab_size": 1},
    "Qwen": {"num_key_value_heads": 1},
}


def save_popular_model(folder, name):
    model_type, write_tokenizer = MODELS[name]
    folder.mkdir()
    write_tokenizer(folder)
    (folder / "tokenizer_config.json").write_text(json.dumps(_TOKENIZER_CONFIGS.get(name, {})))
    shape = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    config = AutoConfig.for_model(model_type, initializer_range=0.2, **shape, **_CONFIGS.get(name, {}))
    config.save_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    config.vocab_size = len(tokenizer)
    for role in ("pad", "bos", "eos"):
        setattr(config, f"{role}_token_id", getattr(tokenizer, f"{role}_token_id"))
    torch.manual_seed(0)
    AutoModel.from_config(config).save_pretrained(folder)
