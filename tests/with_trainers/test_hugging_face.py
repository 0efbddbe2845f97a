"""Accelerate, and the Trainer that is built on it."""

import warnings

import pytest
import torch
import transformers
from accelerate import Accelerator, skip_first_batches
from torch.utils.data import DataLoader
from trainers import BATCH_SIZE, EPOCHS, EVERY_RECORD, check_each_epoch, make, numbers_in, of_all_ranks, run_ranks
from with_accelerate import predict, train
from with_transformers import BioTrainer, collate

from bob.bio.generator import Shard
from bob.bio.generator.torch import BioIterableDataset


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.linear = torch.nn.Linear(2, 2)
        self.trained = []

    def forward(self, pixel_values, labels=None):
        if self.training:
            self.trained.append(pixel_values.tolist())
        scores = self.linear(pixel_values / 500)
        if labels is None:
            return scores
        return {"loss": torch.nn.functional.cross_entropy(scores, labels), "logits": pixel_values}


def dataset(**options):
    return make(BioIterableDataset, **options)


def check_resumed(resumed, unbroken, steps_done):
    assert resumed.trained == unbroken.trained[steps_done:], f"from step {steps_done}"
    assert torch.equal(resumed.linear.weight, unbroken.linear.weight)


def follow_accelerates_recipe(folder):
    def fit(resume_from=None):
        model, every = Model(), 1000 if resume_from else 1
        optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
        train(Accelerator(cpu=True), model, optimizer, dataset(), BATCH_SIZE, EPOCHS, folder, resume_from, every)
        return model

    unbroken = fit()
    check_each_epoch(of_all_ranks(unbroken.trained))
    for done in range(len(unbroken.trained)):
        epoch, step = divmod(done, len(unbroken.trained) // EPOCHS)
        check_resumed(fit(f"{folder}/epoch{epoch}-step{step + 1}"), unbroken, done + 1)
    test_set = dataset(shuffle=False, shard=Shard(remainder="keep"))
    keys = [key for key, _ in predict(Accelerator(cpu=True), unbroken, test_set, BATCH_SIZE)]
    assert keys == [b"%d_%d" % divmod(number, 100) for number in EVERY_RECORD]


def follow_the_trainers_recipe(folder):
    transformers.logging.set_verbosity_error()

    def trainer(output, accumulation=1, **options):
        args = transformers.TrainingArguments(
            output,
            use_cpu=True,
            num_train_epochs=EPOCHS,
            per_device_train_batch_size=BATCH_SIZE,
            per_device_eval_batch_size=BATCH_SIZE,
            gradient_accumulation_steps=accumulation,
            disable_tqdm=True,
            logging_strategy="no",
            report_to=[],
            **options,
        )
        return BioTrainer(Model(), args, train_dataset=dataset())

    for accumulation in (1, 3):
        output = f"{folder}/{accumulation}"
        unbroken = trainer(output, accumulation, save_steps=1)
        unbroken.train()
        check_each_epoch(of_all_ranks(unbroken.model.trained))
        in_epoch = len(unbroken.model.trained) // EPOCHS
        for step in range(1, unbroken.state.global_step):
            resumed = trainer(output, accumulation, save_strategy="no")
            resumed.train(f"{output}/checkpoint-{step}")
            epoch, updates = divmod(step, unbroken.state.global_step // EPOCHS)
            check_resumed(resumed.model, unbroken.model, epoch * in_epoch + updates * accumulation)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*Shard")
        predicted = unbroken.predict(dataset(shuffle=False, shard=Shard(0, 1, "keep"))).predictions
    assert numbers_in([predicted]) == EVERY_RECORD


def split_a_plain_loader_twice():
    def records(**options):
        loader = Accelerator(cpu=True).prepare(DataLoader(dataset(**options), BATCH_SIZE, collate_fn=collate))
        return {
            number for rank in of_all_ranks([batch["pixel_values"] for batch in loader]) for number in numbers_in(rank)
        }

    with pytest.warns(UserWarning, match=r"only a part of the data.*loader\(.*Shard\(0, 1\)"):
        assert len(records()) < len(EVERY_RECORD)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*Shard")
        assert sorted(records(shard=Shard(0, 1))) == EVERY_RECORD


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("recipe", ["follow_accelerates_recipe", "follow_the_trainers_recipe"])
def test_the_recipes(tmp_path, recipe, ranks):
    run_ranks(ranks, "test_hugging_face", recipe, tmp_path)


def test_a_plain_loader_that_accelerate_splits_again_gets_a_warning():
    run_ranks(2, "test_hugging_face", "split_a_plain_loader_twice")


@pytest.mark.parametrize("workers", [0, 2])
def test_accelerate_can_skip_a_loaders_first_batches(workers):
    def batches(loader):
        return [(data.tolist(), keys) for data, _, keys in loader]

    unbroken, loader = (dataset().loader(BATCH_SIZE, num_workers=workers) for _ in range(2))
    epochs = [batches(unbroken) for _ in range(3)]
    loader.set_epoch(1)
    assert batches(skip_first_batches(loader, 2)) == epochs[1][2:]
    assert batches(loader) == epochs[2]
    with pytest.warns(UserWarning, match="reads epoch 0.*set_epoch"):
        batches(skip_first_batches(dataset().loader(BATCH_SIZE), 2))
