"""The two VAEs. Each maps tiles to their latent means and reconstruction errors."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from masthead_shared.frames.tiles import TILE_SIDE_PX

LATENT_SIZE = 16


class CompactVae(nn.Module):
    """A denoising VAE that reconstructs a tile without its objects.

    16 latent values cannot represent individual glints, so a standard VAE has its highest error on glint.
    This one decodes each pixel's coverage by a solid object and copies the uncovered part of the input. The
    error therefore comes only from covered pixels, and is near 0 on waves, glint and foam.
    """

    _NOISE_ENERGY = 16.0
    channel_scales: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Conv2d(3, 16, 4, 2, 1),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, 2, 1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * 4 * 4, 64),
            nn.ReLU(),
            nn.Linear(64, 2 * LATENT_SIZE),
        )
        self.decoder = nn.Sequential(nn.Linear(LATENT_SIZE, 64), nn.ReLU(), nn.Linear(64, 8 * 8))
        self.register_buffer("channel_scales", torch.tensor([8.0, 3.0, 3.0]).view(3, 1, 1), persistent=False)

    def forward(self, tiles: Tensor) -> tuple[Tensor, Tensor]:
        mean, _ = self.encode_distribution(tiles)
        coverage = self.decoder(mean).sigmoid()
        scaled = functional.avg_pool2d(tiles, 2) / self.channel_scales
        energy = (scaled * scaled).sum(1).flatten(1)
        # The reconstruction is scaled * (1 - coverage). The error is a fraction of the tile's energy.
        return mean, (coverage * coverage * energy).sum(1) / (energy.sum(1) + self._NOISE_ENERGY)

    def encode_distribution(self, tiles: Tensor) -> tuple[Tensor, Tensor]:
        scaled = tiles / self.channel_scales
        mean, log_variance = self.encoder(scaled / (1 + scaled.abs()).sqrt()).split(LATENT_SIZE, dim=1)
        return mean, log_variance


class PaperVae(nn.Module):
    """Sime and Loveland (2025), section 4.2. Only the encoder's last width is from the paper."""

    # Input channels, output channels, kernel size and stride of each layer.
    _ENCODER_LAYERS = (3, 16, 5, 1), (16, 32, 3, 2), (32, 32, 5, 1), (32, 64, 3, 2)
    _DECODER_LAYERS = (64, 32, 3, 2), (32, 32, 5, 1), (32, 16, 3, 2), (16, 8, 5, 1)

    def __init__(self) -> None:
        super().__init__()
        encoder: list[nn.Module] = []
        for in_channels, out_channels, kernel_size, stride in self._ENCODER_LAYERS:
            depthwise = nn.Conv2d(
                in_channels,
                in_channels,
                kernel_size,
                stride,
                kernel_size // 2,
                groups=in_channels,
                bias=False,
            )
            encoder += [depthwise, nn.Conv2d(in_channels, out_channels, 1), nn.LeakyReLU(0.3)]
        self.encoder = nn.Sequential(*encoder, nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.mean = nn.Linear(64, LATENT_SIZE)
        self.log_variance = nn.Linear(64, LATENT_SIZE)
        # The paper's 8x8x64 decodes to 32 px, but its tiles are 16 px.
        side = TILE_SIDE_PX // 4
        decoder: list[nn.Module] = [nn.Linear(LATENT_SIZE, 64 * side**2), nn.Unflatten(1, (64, side, side))]
        for in_channels, out_channels, kernel_size, stride in self._DECODER_LAYERS:
            transposed = nn.ConvTranspose2d(
                in_channels, out_channels, kernel_size, stride, kernel_size // 2, stride - 1
            )
            decoder += [transposed, nn.LeakyReLU(0.3)]
        self.decoder = nn.Sequential(*decoder, nn.Conv2d(8, 3, 1), nn.BatchNorm2d(3))
        for layer in self.encoder:
            # With torch's default initialization, activations vanish over the eight narrow layers.
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")

    def forward(self, tiles: Tensor) -> tuple[Tensor, Tensor]:
        """Return the latent means and the reconstruction errors of equation 9."""
        tiles = tiles / 255
        mean = self.mean(self.encoder(tiles))
        return mean, (self.decoder(mean).sigmoid() - tiles).square().mean((1, 2, 3))


NETWORKS: dict[str, type[CompactVae] | type[PaperVae]] = {"compact": CompactVae, "paper": PaperVae}
