import lightning


class Data(lightning.LightningDataModule):
    def __init__(self, train_set, test_set, batch_size):
        super().__init__()
        self.train_loader = train_set.loader(batch_size)
        self.test_loader = test_set.loader(batch_size)

    def train_dataloader(self):
        return self.train_loader

    def test_dataloader(self):
        return self.test_loader

    def predict_dataloader(self):
        return self.test_loader

    # Lightning loads a data module's state before it asks for the length of the first epoch.
    def state_dict(self):
        return self.train_loader.state_dict()

    def load_state_dict(self, state):
        self.train_loader.load_state_dict(state)


def make_trainer(**options):
    # This makes Lightning ask for the length again in each epoch. The loader and its position stay.
    return lightning.Trainer(reload_dataloaders_every_n_epochs=1, **options)
