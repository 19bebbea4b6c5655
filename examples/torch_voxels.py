"""A torch model that pools a point cloud into voxels in float16, exported with the table for any number of points."""

import argparse

import numpy as np
import onnxruntime

import scatterfuncs as sf

try:
    import torch
except ModuleNotFoundError as error:
    raise SystemExit(f'{error}. This example needs torch: pip install ".[peers]"') from None

VOXELS = 64


class VoxelPool(torch.nn.Module):
    def forward(self, features, voxel):
        grid = features.new_zeros(VOXELS, features.shape[1])
        index = voxel[:, None].expand_as(features)
        pooled = [
            grid.scatter_reduce(0, index, features, how, include_self=False) for how in ("mean", "amax")
        ]
        return torch.cat(pooled, 1)


def cloud(points):
    return torch.randn(points, 8).half(), torch.randint(VOXELS, (points,))


def main():
    torch.manual_seed(0)
    model = VoxelPool().eval()
    program = torch.onnx.export(
        model,
        cloud(100),
        dynamic_shapes=({0: "points"}, {0: torch.export.Dim.DYNAMIC}),
        custom_translation_table=sf.torch.translation_table(),
        verbose=False,
    )
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    for points in (0, 1000):
        features, voxel = cloud(points)
        (result,) = session.run(None, {"features": features.numpy(), "voxel": voxel.numpy()})
        np.testing.assert_allclose(result, model(features.float(), voxel).numpy(), atol=2e-3)
        print(f"{points} points: the result matches torch")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
