"""Answers a question with a chat model: python generate.py EXPORT_FOLDER MODEL QUESTION

The folder is what optimum-onnx has exported, and MODEL its model.onnx or a quantized form of it.
"""

import sys

import numpy as np
import transformers

import requant

MOST_TOKENS = 100

folder, model, question = sys.argv[1:]
tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
chat = [{"role": "user", "content": question}]
prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True)
tokens = list(prompt["input_ids"])
start = len(tokens)

# The session keeps the cache, so each run takes only the tokens that it has not seen.
session = requant.StatefulSession.load(model)
seen = 0
while len(tokens) < start + MOST_TOKENS and (seen == 0 or tokens[-1] != tokenizer.eos_token_id):
    feed = {
        "input_ids": np.array([tokens[seen:]]),
        "attention_mask": np.ones((1, len(tokens)), np.int64),
        "position_ids": np.arange(seen, len(tokens))[None],
    }
    seen = len(tokens)
    tokens.append(int(session.run(feed)["logits"][0, -1].argmax()))

print(tokenizer.decode(tokens[start:], skip_special_tokens=True))
