"""The coordinator's part of MOCHA."""

from collections.abc import Mapping

import numpy as np

from fedmtl_common.arrays import require, require_numbers
from fedmtl_common.methods.mocha import Enrolment, MochaOptions, Setup
from fedmtl_common.study.study import Study
from fedmtl_common.terms.moments import Scale
from fedmtl_server.engine.method import Memo
from fedmtl_server.methods.common_scale import common_scale, far_flung
from fedmtl_server.methods.graph import Graph
from fedmtl_server.methods.mocha.federation import Federation
from fedmtl_server.methods.mocha.memo import restore, saved
from fedmtl_server.methods.mocha.result import Result
from fedmtl_server.methods.mocha.run import Run
from fedmtl_server.methods.mocha.units import odd_units

__all__ = ["Federation", "Result", "Run", "check", "resume", "saved", "start"]

# Sites differ more in their level than in any one effect. So where their deviations are learned,
# the features are scaled down by this factor, which makes a deviating intercept that much cheaper.
_DAMPING = 4.0


def check(study: Study, upload: Enrolment) -> None:
    require_numbers("the sum of the weights", upload.weight, least=1e-100)
    mean_weight = upload.weight / upload.moments.rows
    plausible = 1e-12 < mean_weight < 1e12 if study.weight else mean_weight == 1
    require(plausible, "the sum of the weights does not fit the row count")


def resume(
    study: Study, uploads: Mapping[str, Enrolment], graph: Graph | None, memo: Memo
) -> Run | Result:
    return restore(start(study, uploads, graph), study.encoding, memo)


def start(study: Study, uploads: Mapping[str, Enrolment], graph: Graph | None) -> Run:
    options = study.method
    assert isinstance(options, MochaOptions)
    numeric = study.family.has_residual_variance
    sent = {site: upload.moments for site, upload in uploads.items()}
    units = odd_units(sent) if numeric else {}
    moments = [units[site].remove(own) if site in units else own for site, own in sent.items()]
    far = far_flung(moments, study)
    common, pooled = common_scale(moments, study.encoding, far)
    factor = _DAMPING if options.relationship == "deviations" else 1.0
    damping = np.append(1, np.full(len(common.spread) - 1, factor))
    setup = Setup(Scale(common.centre, damping * common.spread), 0.0, 1.0)
    if numeric:
        spread = float(pooled.target_variance**0.5) or 1.0
        setup = Setup(setup.scale, float(pooled.target_mean), spread)
    sizes = np.array([upload.weight for upload in uploads.values()])
    mean_rows = sum(part.rows for part in moments) / len(moments)
    federation = Federation(
        options,
        options.loss_for(study.target),
        setup,
        tuple(uploads),
        sizes,
        float(sizes.mean()),
        mean_rows,
        study.encoding.block[common.used],
        damping,
        units,
        frozenset(site for site, upload in uploads.items() if upload.summarised),
    )
    # The ridge on the mean model is as weak as one row.
    return Run.start(federation, graph, ridge=1 / mean_rows / factor**2)
