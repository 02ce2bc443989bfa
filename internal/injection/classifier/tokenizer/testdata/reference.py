"""Trains small tokenizers of each kind, and prints what Hugging Face's library makes of the texts on standard input."""
import io
import json
import sys

import sentencepiece
from sentencepiece import sentencepiece_model_pb2
from tokenizers import Regex, Tokenizer, models, normalizers as n, pre_tokenizers as pre, processors, trainers

texts = json.load(sys.stdin)
training = texts[::2]
special = ["[PAD]", "[CLS]", "[SEP]", "[UNK]"]
template = processors.TemplateProcessing(single="[CLS] $A [SEP]", special_tokens=[("[CLS]", 1), ("[SEP]", 2)])

trained = io.BytesIO()
sentencepiece.SentencePieceTrainer.train(
    sentence_iterator=iter(training), model_writer=trained, vocab_size=1500, hard_vocab_limit=False, byte_fallback=True,
    character_coverage=0.98, pad_id=0, bos_id=1, eos_id=2, unk_id=3, minloglevel=2, num_threads=1)
proto = sentencepiece_model_pb2.ModelProto.FromString(trained.getvalue())
pieces = [(p.piece, p.score) for p in proto.pieces]
charsmap = n.Precompiled(proto.normalizer_spec.precompiled_charsmap)


def make(model, normalizer, splitter, frame=template, trainer=None, added=()):
    t = Tokenizer(model)
    t.normalizer, t.pre_tokenizer, t.post_processor = normalizer, splitter, frame
    if trainer:
        t.train_from_iterator(training, trainer(vocab_size=1500, special_tokens=special, show_progress=False))
    else:
        t.add_special_tokens([piece for piece, _ in pieces[:4]])
    t.add_tokens(list(added))
    t.encode_special_tokens = True
    return {"tokenizer": t.to_str(), "ids": [t.encode(text).ids for text in texts]}


def bpe_trainer(**options):
    return trainers.BpeTrainer(initial_alphabet=pre.ByteLevel.alphabet(), **options)


json.dump({
    "deberta": make(models.Unigram(pieces, 3), n.Sequence([n.Strip(), charsmap, n.Replace(Regex(" {2,}"), " ")]), pre.Metaspace()),
    "unigram-nfc": make(models.Unigram(pieces, 3, True),
                        n.Sequence([n.Replace(Regex(r"\s{2,}|[\n\r\t]"), " "), n.NFC(), n.Strip(left=False)]),
                        pre.Metaspace(split=False, prepend_scheme="never")),
    "unigram-folded": make(models.Unigram(pieces, 3), n.Sequence([n.NFKD(), n.StripAccents(), n.Lowercase(), n.Replace("''", '"')]),
                           pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace()])),
    "bert": make(models.WordPiece(unk_token="[UNK]"), n.BertNormalizer(), pre.BertPreTokenizer(), trainer=trainers.WordPieceTrainer),
    "bert-cased": make(models.WordPiece(unk_token="[UNK]"), n.BertNormalizer(lowercase=False), pre.BertPreTokenizer(),
                       processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1)), trainers.WordPieceTrainer),
    "roberta": make(models.BPE(), None, pre.ByteLevel(), processors.RobertaProcessing(("[SEP]", 2), ("[CLS]", 1)), bpe_trainer),
    "modernbert": make(models.BPE(), n.NFC(), pre.ByteLevel(add_prefix_space=False), trainer=bpe_trainer, added=["  ", "    ", "previous"]),
}, sys.stdout)
