"""Generated pictures, and networks with seeded weights."""

from io import BytesIO

import numpy as np
from PIL import Image

COLOURS = {"red": (210, 40, 40), "green": (40, 190, 60), "blue": (40, 60, 220), "yellow": (230, 220, 50)}


def picture(seed=0, colour=(128, 128, 128), size=(96, 64)):
    """Blotches around a colour."""
    blotches = np.random.default_rng(seed).normal(colour, 30, (6, 8, 3)).clip(0, 255).astype(np.uint8)
    return Image.fromarray(blotches).resize(size, Image.Resampling.BICUBIC)


def saved(image, format="PNG", **options):
    file = BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def seeded_network(model, path, seed=0):
    """Saves the weights at `path`, and returns the torchvision module that has them."""
    import torch
    from safetensors.torch import save_file
    from torchvision import models, transforms

    torch.manual_seed(seed)
    module = models.get_model(model, weights=None)
    # With the initial statistics the signal dies out, and every picture would embed to the same zeros.
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    samples = [picture(n, colour, (96, 96)) for n, colour in enumerate(2 * [*COLOURS.values()])]
    with torch.no_grad():
        module.train()((torch.stack(list(map(transforms.ToTensor(), samples))) - 0.45) / 0.225)
    (save_file if path.suffix == ".safetensors" else torch.save)(module.state_dict(), path)
    return module.eval()


def image_table(folder, seed=0):
    """`[features.image]` for pictures in `folder`, with the smallest of torchvision's networks."""
    weights = folder / f"squeezenet-{seed}.safetensors"
    seeded_network("squeezenet1_1", weights, seed)
    return {"model": "squeezenet1_1", "weights": str(weights), "root": str(folder)}
