"""Makes up instructions and their answers, and gives DistilGPT2 a chat template."""

import random

MODEL = "distilbert/distilgpt2"
# DistilGPT2 has no template. What lies between the generation markers is learned.
TEMPLATE = (
    "{% for message in messages %}"
    "{% if message.role != 'assistant' %}{{ message.content }}\nAnswer:"
    "{% else %}{% generation %} {{ message.content + eos_token }}{% endgeneration %}{% endif %}"
    "{% endfor %}"
)
# Each list's last four are held out, so the model cannot pass by recalling an answer.
NAMES = (
    "Anna Ben Carl Diana Emma Frank Grace Henry Ivan Julia Kate Leo Maria Omar Paul Rosa Sam Tina"
)
CITIES = "Paris Rome Tokyo Cairo Lima Oslo Delhi Berlin Madrid Sydney Boston Seoul Vienna Dublin"
FACTS = (
    "{name} moved to {city} in {year}.",
    "In {year}, {name} opened a small shop in {city}.",
    "Since {year}, {city} has been home to {name}.",
)
TASKS = {"Name the person.": "{name}", "Name the city.": "{city}", "Give the year.": "{year}"}


def chats(count: int, held_out: bool = False) -> list[list[dict[str, str]]]:
    choose, part = random.Random(0).choice, slice(-4, None) if held_out else slice(-4)
    made = []
    for _ in range(count):
        name, city = choose(NAMES.split()[part]), choose(CITIES.split()[part])
        values = {"name": name, "city": city, "year": choose(range(1990, 2020)[part])}
        task, answer = choose(list(TASKS.items()))
        turns = {"user": f"{choose(FACTS)} {task}", "assistant": answer}
        made.append(
            [{"role": who, "content": text.format(**values)} for who, text in turns.items()]
        )
    return made
