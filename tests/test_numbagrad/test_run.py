"""`numbagrad run`, in processes of its own: it changes what `import torch` means."""

import subprocess
import sys
import textwrap

import pytest

from numbagrad.cli import main

COMMAND = [sys.executable, "-m", "numbagrad", "run"]


def run(folder, *arguments, **files):
    for name, source in files.items():
        path = folder / f"{name.replace('__in__', '/')}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source))
    return subprocess.run([*COMMAND, *arguments], cwd=folder, capture_output=True, text=True, timeout=120)


def test_a_script_sees_us_under_pytorchs_names(tmp_path):
    script = """
    import importlib.util, pickle, signal, sys
    import torch, torch.nn.functional as F, torch.backends.cudnn as cudnn, torch.distributed as dist
    import torch.utils.model_zoo, torch.multiprocessing as mp, torch.utils.data.distributed
    import torchvision.transforms.functional as TF
    from torch.autograd import Variable
    from torch.autograd.function import once_differentiable
    from torch.cuda.amp import GradScaler, autocast
    from torch.nn.modules.batchnorm import _BatchNorm
    from torch.nn.modules.utils import _pair
    from torch.nn.utils.weight_norm import WeightNorm
    from torch.optim.swa_utils import AveragedModel
    from torch.distributions.normal import Normal
    from torch.utils._pytree import tree_map
    from torch.utils.data._utils.collate import default_collate
    from torchvision.datasets.folder import ImageFolder, default_loader
    import torch.version, torchvision.io
    from torchvision import datasets, models
    from torchvision.ops import RoIAlign, nms, roi_pool
    from torchvision.ops.boxes import box_area
    from torchvision.transforms import v2
    from torchvision.utils import save_image
    import autograd, nn, sibling

    assert torch.Tensor is autograd.Tensor and F is nn.functional and models is nn.models
    assert nms is nn.detection.nms and box_area(torch.tensor([[1, 1, 3, 4]])) == 6
    assert callable(torch.nn.utils.weight_norm) and torch.version.cuda is None
    assert torch.__version__ > "2.8" and torch.__version__ >= (1, 10) and torch.__version__ < "10"
    assert not hasattr(torch, "fx") and importlib.util.find_spec("torch.fx") is None
    assert signal.getsignal(signal.SIGINT) in (signal.default_int_handler, signal.SIG_IGN)

    x = torch.tensor([1.0, 2.0])
    assert F.mse_loss(x, 0 * x, size_average=False) == nn.MSELoss(size_average=False)(x, 0 * x) == 5
    assert nn.L1Loss(reduce=False)(x, 0 * x).tolist() == [1, 2]
    assert x.clone().add_(-2, x).addcmul_(3, x, x).tolist() == [2, 10] and x.add(1).tolist() == [2, 3]
    out, made = torch.empty(0), torch.eye(2, out=torch.empty(2, 2, dtype=torch.float64))
    assert torch.add(x, x, alpha=2, out=out) is out and out.tolist() == [3, 6] and made.trace() == 2
    assert torch.where(torch.ByteTensor([1, 0]), x, 0).type("torch.LongTensor").tolist() == [1, 0]
    assert torch.triangular_solve(x[:, None], torch.ones(2, 2), transpose=True)[0].tolist() == [[1], [1]]
    assert pickle.loads(pickle.dumps([torch.tanh, F.mse_loss])) == [torch.tanh, F.mse_loss]
    assert tree_map(max, {"a": [1, 5]}, {"a": [2, 3]}) == {"a": [2, 5]}
    assert "%.1f" % x.requires_grad_().sum() == "3.0"
    print(__name__, sys.argv[1:])
    sys.exit(7)
    """
    done = run(tmp_path, "a/s.py", "--help", "--", "-m", a__in__s=script, a__in__sibling="")
    assert (done.returncode, done.stdout) == (7, "__main__ ['--help', '--', '-m']\n"), done.stderr


def test_a_module_and_its_child_processes(tmp_path):
    module = """
    import subprocess, sys
    import torch, torch.multiprocessing as mp

    def work(rank, model):
        model.bias.data[rank] = rank + 10 * (torch.Tensor.__module__ == "autograd._tensor")

    if __name__ == "__main__":
        model = torch.nn.Conv2d(3, 2, 2).share_memory()
        mp.spawn(work, (model,), nprocs=2)
        print(sys.argv[1], model.bias.tolist(), flush=True)
        subprocess.run([sys.executable, "-c", "import torchvision.models as m; print(m.__name__)"])
    """
    done = run(tmp_path, "-m", "pack.mod", "x", pack__in__mod=module)
    assert (done.returncode, done.stdout) == (0, "x [10.0, 11.0]\nnn.models\n"), done.stderr


def test_a_programs_own_optim_is_the_one_it_gets(tmp_path):
    script = """
    import pickle, torch, optim
    from nn.blocks import Block
    from optim import Mine

    mine, block = pickle.loads(pickle.dumps([Mine([torch.ones(1, requires_grad=True)]), Block(1, 1)]))
    print(type(mine) is optim.Mine, type(block.weight) is torch.nn.Parameter, torch.nn.parallel.rank())
    """
    own = "import torch\nclass Mine(torch.optim.SGD): pass"
    block = "from torch import nn\nclass Block(nn.Linear): pass"
    done = run(tmp_path, "p/s.py", p__in__s=script, p__in__optim=own, p__in__nn__in__blocks=block)
    assert done.stdout == "True True 0\n", done.stderr


def test_what_is_missing_is_named_with_an_alternative(tmp_path):
    script = """
    import traceback, torch, torchvision
    from numbagrad.running.missing import explain

    for line in open("lines.txt"):
        try:
            exec(line)
        except Exception as error:
            explain(error)
            print(traceback.format_exception_only(error)[-1].strip())
    torch.ones(2).as_strided((1,), (1,))
    """
    expected = {
        "torch.fx": "no torch.fx: use torch.compile",
        "import torch.autograd.forward_ad": "no torch.autograd.forward_ad: use torch.func.jvp",
        "from torch.nn import Linaer": "no torch.nn.Linaer: the nearest names are Linear",
        "torch.nn.functional.rleu": "no torch.nn.functional.rleu: the nearest names are relu",
        "torch.cuda.FloatTensor": "no torch.cuda.FloatTensor: there is no GPU",
        "torchvision.datasets.LSUN": "no torchvision.datasets.LSUN: read the files with ImageFolder",
        "torch.float32.is_floating_point": "no dtype.is_floating_point: a dtype is NumPy's",
    }
    (tmp_path / "lines.txt").write_text("\n".join(expected))
    done = run(tmp_path, "s.py", s=script)
    for said, wanted in zip(done.stdout.splitlines(), expected.values(), strict=True):
        assert f"numbagrad has {wanted}" in said
    assert done.returncode == 1 and "numbagrad has no Tensor.as_strided: use unfold" in done.stderr
    assert done.stderr.splitlines()[1].startswith(f'  File "{tmp_path / "s.py"}"')


def test_a_program_must_be_named_and_exist(capsys, tmp_path):
    assert main(["run"]) == 2 and "SCRIPT" in capsys.readouterr().err
    with pytest.raises(SystemExit, match="2"):
        main(["run", str(tmp_path / "none.py")])
    assert "none.py: No such file" in capsys.readouterr().err
    assert run(tmp_path, "-m", "none").stderr == "numbagrad: there is no module named none\n"
