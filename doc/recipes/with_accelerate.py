import torch
from accelerate.utils import gather_object


def train(accelerator, model, optimizer, dataset, batch_size, epochs, folder, resume_from=None, save_every=1000):
    loader = dataset.loader(batch_size, keys=False)
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
    accelerator.register_for_checkpointing(loader)
    if resume_from:
        accelerator.load_state(resume_from)  # This sets dataset.epoch too.
    for epoch in range(dataset.epoch, epochs):
        for data, labels in loader:
            scores = model(data.to(accelerator.device))
            accelerator.backward(torch.nn.functional.cross_entropy(scores, labels.to(accelerator.device)))
            optimizer.step()
            optimizer.zero_grad()
            if (steps := loader.state_dict()["steps"]) % save_every == 0:
                accelerator.save_state(f"{folder}/epoch{epoch}-step{steps}")


@torch.no_grad()
def predict(accelerator, model, test_set, batch_size):
    model = accelerator.unwrap_model(model).eval()
    results = []
    for data, _, keys in test_set.loader(batch_size):
        results += zip(keys, model(data.to(accelerator.device)).cpu(), strict=True)
    return gather_object(results)  # The ranks' shares, one after another, are the listed order.
