"""The baseline of http_speed.py: a FastAPI route that reads nothing and returns nothing."""

from fastapi import FastAPI

app = FastAPI()


@app.post("/counterfactual")
async def counterfactual():  # With a return type, FastAPI would spend time checking the reply.
    return {}
