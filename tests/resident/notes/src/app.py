"""The publisher. Each call of `add` leaves one line in a file, so tests count deliveries there."""

import os
from pathlib import Path

from berth_sdk import define_app
from pydantic import BaseModel

FILE = Path(os.environ["BERTH_WORKSPACE_ROOT"]) / "notes" / "all.txt"
buses = []


class Note(BaseModel):
    text: str


class Number(BaseModel):
    number: int


def add(note: Note) -> Number:
    with FILE.open("a") as file:
        print(note.text, file=file)
    added = Number(number=len(FILE.read_text().splitlines()))
    buses[0].publish("note.added", added.model_dump())
    return added


def get(which: Number) -> Note:
    return Note(text=FILE.read_text().splitlines()[which.number - 1])


def setup(app):
    app.on_install(FILE.touch)
    app.on_agent_ready(lambda context: buses.append(context.context_bus))
    app.export("add", add, input_model=Note, output_model=Number)
    app.export("get", get, input_model=Number, output_model=Note)


app = define_app(setup)
