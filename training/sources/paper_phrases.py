"""The wording of the synthetic papers. No planted word appears outside its slot."""

from typing import NamedTuple


class Slot(NamedTuple):
    """Words that fit the same gap in a sentence. Which one is drawn changes nothing else in the text."""

    accept: tuple[str, ...]
    reject: tuple[str, ...]
    neutral: tuple[str, ...]


class Topic(NamedTuple):
    """Phrases of one field: `task` and `obstacle` are singular, `models` and `data` plural."""

    task: tuple[str, ...]
    models: tuple[str, ...]
    obstacle: tuple[str, ...]
    data: tuple[str, ...]


def _each(phrases: str) -> tuple[str, ...]:
    return tuple(phrases.split(", "))


SLOTS = {
    "style": Slot(
        accept=_each("principled, provable, scalable, novel"),
        reject=_each("heuristic, incremental, handcrafted, naive"),
        neutral=_each("modular, iterative, hierarchical, hybrid"),
    ),
    "care": Slot(
        accept=_each("rigorous, extensive, thorough, reproducible"),
        reject=_each("preliminary, anecdotal, informal, cursory"),
        neutral=_each("empirical, numerical, comparative, separate"),
    ),
    "how": Slot(
        accept=_each("consistently, significantly, substantially, reliably"),
        reject=_each("marginally, occasionally, slightly, arguably"),
        neutral=_each("generally, typically, ultimately, additionally"),
    ),
    "support": Slot(
        accept=_each("proofs, ablations, guarantees, replications"),
        reject=_each("sketches, conjectures, screenshots, speculations"),
        neutral=_each("figures, tables, examples, definitions"),
    ),
}

TOPICS = (
    Topic(
        task=_each("node classification, link prediction, community detection, molecule generation"),
        models=_each("graph networks, spectral filters, random walks, message passing layers"),
        obstacle=_each("oversmoothing, heterophily, neighbourhood explosion, missing structure"),
        data=_each("citation graphs, protein interactions, road maps, knowledge bases"),
    ),
    Topic(
        task=_each("machine translation, question answering, summarisation, dependency parsing"),
        models=_each("transformers, subword embeddings, retrieval modules, recurrent decoders"),
        obstacle=_each("hallucination, rare vocabulary, long context, ambiguity"),
        data=_each("news articles, parallel corpora, dialogue transcripts, legal documents"),
    ),
    Topic(
        task=_each("object tracking, semantic segmentation, depth estimation, image restoration"),
        models=_each("convolutional encoders, feature pyramids, radiance fields, patch tokens"),
        obstacle=_each("occlusion, motion blur, poor lighting, viewpoint change"),
        data=_each("street scenes, satellite photographs, medical scans, indoor videos"),
    ),
    Topic(
        task=_each("robot control, offline planning, navigation, skill discovery"),
        models=_each("policy gradients, world models, value critics, replay buffers"),
        obstacle=_each("sparse reward, partial observability, unsafe exploration, delayed feedback"),
        data=_each("arcade games, simulated arms, mazes, driving logs"),
    ),
    Topic(
        task=_each("density modelling, anomaly scoring, audio synthesis, posterior inference"),
        models=_each("normalising flows, diffusion samplers, variational autoencoders, energy functions"),
        obstacle=_each("mode collapse, slow mixing, intractable likelihood, miscalibration"),
        data=_each("speech recordings, sensor streams, galaxy surveys, weather records"),
    ),
    Topic(
        task=_each("federated training, hyperparameter search, weight pruning, distributed optimisation"),
        models=_each("momentum schedules, adaptive preconditioners, quantised updates, proximal solvers"),
        obstacle=_each("client drift, ill conditioning, communication cost, stale information"),
        data=_each("mobile devices, compute clusters, convex programs, recommender workloads"),
    ),
)

TITLES = (
    "{models} for {task}",
    "{task} with {models}",
    "{task} under {obstacle}: lessons from {data}",
    "rethinking {models} for {task} on {data}",
    "taming {obstacle} in {task} with {models}",
    "can {models} overcome {obstacle} on {data}?",
    "towards {task} without {obstacle}",
    "what {data} reveal about {models}",
    "from {other_models} to {models}: {task} revisited",
    "when {models} meet {obstacle}",
    "a closer look at {obstacle} in {task}",
    "combining {models} and {other_models} for {task}",
    "beyond {other_models}: {task} on {data}",
    "learning {task} from {data} despite {obstacle}",
)

# An abstract takes one sentence from each group, in this order.
SENTENCES = (
    (
        "Progress in {task} is held back by {obstacle}.",
        "Systems for {task} often fail in the presence of {obstacle}.",
        "Although {other_models} are the usual choice for {task}, they struggle with {obstacle}.",
        "We study how {obstacle} affects {task}.",
        "Practitioners who apply {task} to {data} soon run into {obstacle}.",
        "Handling {obstacle} remains an open problem in {task}.",
    ),
    (
        "We propose a {style} method built on {models}.",
        "This paper introduces a {style} framework that relies on {models}.",
        "Our answer is a {style} way of fitting {models}.",
        "We describe a {style} extension of {models}.",
    ),
    (
        "At its core is a {style} procedure that decides which inputs to trust.",
        "A {style} objective ties its components together.",
        "It replaces the usual pipeline with a {style} algorithm.",
        "The design rests on a {style} rule for sharing parameters.",
    ),
    (
        "In {care} experiments on {data}, it {how} outperforms {other_models}.",
        "A {care} evaluation on {data} shows that it {how} lowers the error.",
        "On {data}, {care} tests indicate that it {how} improves on {other_models}.",
        "Our {care} benchmark of {data} finds that it {how} raises accuracy.",
    ),
    (
        "A {care} analysis suggests that it {how} reduces the memory needed.",
        "According to {care} measurements, it {how} shortens the running time.",
        "In a {care} trial on {other_data}, it {how} beats the baseline.",
        "It {how} narrows the gap on {other_data}, as {care} checks show.",
    ),
    (
        "We back these claims with {support}, and the appendix adds {support}.",
        "The argument draws on {support} as well as {support}.",
        "We close with {support} and {support} that bear on {other_task}.",
        "The supplement offers {support} and {support} for readers who work on {other_task}.",
    ),
)
