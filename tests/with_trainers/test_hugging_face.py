"""Accelerate, and the Trainer that is built on it."""

import itertools

import pytest
import torch
import transformers
from accelerate import Accelerator, DataLoaderConfiguration, skip_first_batches
from accelerate.state import AcceleratorState
from torch.distributed.device_mesh import init_device_mesh
from torch.utils.data import DataLoader
from trainers import BATCH_SIZE, EPOCHS, EVERY_RECORD, check_each_epoch, make, numbers_in, of_all_ranks, run_ranks
from with_accelerate import predict, train
from with_transformers import BioTrainer, collate

from bob.bio.generator import Shard, StateError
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
    test_set = dataset(shuffle=False)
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
    assert numbers_in([unbroken.predict(dataset(shuffle=False)).predictions]) == EVERY_RECORD


def prepare_a_plain_loader():
    """Accelerate splits it among the ranks, so it must get every record. It pads the last step by itself."""
    for dispatches, workers in ((True, 0), (False, 2)):
        accelerator = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(dispatch_batches=dispatches))
        source = dataset()
        len(source.loader(1))  # This counts the records, so that the data set has a length.
        loader = accelerator.prepare(DataLoader(source, BATCH_SIZE, collate_fn=collate, num_workers=workers))
        list(itertools.islice(loader, 2))
        for epoch in (1, 2):
            gathered = [accelerator.gather_for_metrics(batch["pixel_values"]) for batch in loader]
            (whole := dataset(shard=Shard(0, 1))).set_epoch(epoch)
            assert len(gathered) == len(loader)
            assert torch.cat(gathered).tolist()[: len(EVERY_RECORD)] == [data.tolist() for data, _, _ in whole]
    if accelerator.num_processes > 1:
        with pytest.raises(ValueError, match=r"once more.*dataset\.loader\("):
            list(accelerator.prepare(DataLoader(dataset(shard=Shard(0, 2)), BATCH_SIZE)))


def prepare_a_schedule():
    """Its length may be asked before `prepare`, or after it and multiplied, as Accelerate's examples do."""
    for is_asked_before in (True, False):
        accelerator, loader = Accelerator(cpu=True), dataset().loader(5)
        if not is_asked_before:
            loader = accelerator.prepare(loader)
        steps = len(loader)
        optimizer = torch.optim.SGD(Model().parameters(), 1)
        total = steps if is_asked_before else steps * accelerator.num_processes
        scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, total)
        optimizer, loader, scheduler = accelerator.prepare(optimizer, loader, scheduler)
        for step, _ in enumerate(loader):
            assert scheduler.get_last_lr() == pytest.approx([1 - step / steps])
            optimizer.step()
            scheduler.step()


def follow_all(folder):
    follow_accelerates_recipe(f"{folder}/accelerate")
    prepare_a_plain_loader()
    prepare_a_schedule()
    follow_the_trainers_recipe(f"{folder}/trainer")
    if torch.distributed.is_initialized():
        # Accelerate builds a mesh for tensor parallelism only on accelerators, so it is given one.
        AcceleratorState._shared_state["device_mesh"] = init_device_mesh("cpu", (2,), mesh_dim_names=("tp",))
        assert numbers_in(data for data, _, _ in dataset(shuffle=False).loader(9)) == EVERY_RECORD


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_recipes_a_plain_loader_and_a_schedule(tmp_path, ranks):
    run_ranks(ranks, "test_hugging_face", "follow_all", tmp_path)


@pytest.mark.parametrize("workers", [0, 2])
def test_accelerate_can_skip_a_loaders_first_batches(workers):
    def batches(loader):
        return [(data.tolist(), keys) for data, _, keys in loader]

    unbroken, loader = (dataset().loader(BATCH_SIZE, num_workers=workers) for _ in range(2))
    epochs = [batches(unbroken) for _ in range(3)]
    loader.set_epoch(1)
    assert batches(skip_first_batches(loader, 2)) == epochs[1][2:]
    assert batches(loader) == epochs[2]
    with pytest.raises(StateError, match=r"not told of which epoch.*set_epoch"):
        batches(skip_first_batches(dataset().loader(BATCH_SIZE), 2))
