"""The Context-Guided Bridge: what the frozen head sees, gated and added to a specialist's input."""

from torch import Tensor, nn

from cl_ray.config import BridgeSettings


class Bridge(nn.Module):
    def __init__(self, context_channels: int, channels: int, settings: BridgeSettings) -> None:
        super().__init__()
        hidden = max(1, context_channels // settings.reduction)
        self.attention = nn.Sequential(
            nn.Linear(context_channels, hidden), nn.ReLU(), nn.Linear(hidden, context_channels)
        )
        self.gate = nn.Sequential(
            nn.Conv2d(context_channels, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, 1, settings.kernel, padding="same")
        )
        self.projection = nn.Conv2d(context_channels, channels, 1, bias=False)
        # The specialist's head starts as a copy of a trained one, so the bridge starts silent.
        nn.init.zeros_(self.projection.weight)
        self.alpha = nn.Parameter(Tensor([settings.alpha]))

    def forward(self, features: Tensor, context: Tensor) -> Tensor:
        """(N, channels, H, W) and (N, context_channels, H, W) to (N, channels, H, W)."""
        pooled = self.attention(context.mean((2, 3))) + self.attention(
            nn.functional.adaptive_max_pool2d(context, 1).flatten(1)
        )
        refined = context * pooled.sigmoid()[..., None, None]
        gated = refined * self.gate(refined).sigmoid()
        return features + self.alpha.to(features.dtype) * self.projection(gated)
