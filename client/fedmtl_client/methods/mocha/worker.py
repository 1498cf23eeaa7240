"""Answers a round's task from one site's local problem. The dual variables never leave it."""

from fedmtl_client.methods.mocha.direct import LeastSquaresSolver, NewtonSolver
from fedmtl_client.methods.mocha.problem import Problem, Solver
from fedmtl_common.arrays import Array, require, require_numbers
from fedmtl_common.methods.mocha import MAX_PASSES, MochaOptions, Task, Update, stamp

# A site affords this many multiplications a round (some seconds), and always one pass.
_AFFORDABLE = 5e9


def choose_solver(problem: Problem, options: MochaOptions) -> Solver:
    fastest = options.local_solver == "auto" and options.variant != "plain"
    if fastest:
        if problem.family.has_residual_variance:
            return LeastSquaresSolver(problem)
        # Newton's method cannot stop part-way, so it is not for sites with a budget of passes.
        if problem.family.is_smooth and options.passes is None and options.speed_spread == 1:
            return NewtonSolver(problem)
    # Imported here, because numba costs a site 100 MB that the other solvers do not need.
    from fedmtl_client.methods.mocha.coordinate import CoordinateSolver

    accelerated = fastest or options.local_solver == "accelerated"
    return CoordinateSolver(problem, options.seed, accelerated=accelerated)


class Worker:
    def __init__(self, problem: Problem, options: MochaOptions) -> None:
        self._solver = choose_solver(problem, options)
        self._size = problem.rows.design.shape[1]
        self._affordable = max(_AFFORDABLE / problem.rows.design.size, 1)
        self._sent: dict[int, Array] = {}
        """By stamp, the vectors that the coordinator may hold."""

    def answer(self, task: Task) -> Update:
        loss = None
        if task.candidate is not None:
            require_numbers("the candidate", task.candidate, self._size)
            loss = self._solver.mean_loss(task.candidate)
        if task.centre is None:
            return Update(task.number, candidate_loss=loss)
        require_numbers("the centre", task.centre, self._size)
        require(1e-100 <= task.step <= 1e100, "the step is impossible")
        require(0 < task.passes <= MAX_PASSES, "the budget of passes is impossible")
        require(0 <= task.accuracy <= 1, "the accuracy is impossible")
        passes = min(task.passes, self._affordable)
        solution = self._solver.solve(task.centre, task.step, passes, task.accuracy)
        base, change, vector = self._change(task.held, solution.vector)
        solved_loss = self._solver.mean_loss(task.centre + task.step * vector)
        return Update(
            task.number, False, base, change, solution.conjugate, solved_loss, solution.passes, loss
        )

    def _change(self, held: int, vector: Array) -> tuple[int, Array, Array]:
        """The base, the change from it, and the vector that the coordinator will make of them."""
        base = self._sent.get(held)
        if base is None:
            self._sent = {stamp(vector): vector}
            return 0, vector, vector
        change = vector - base
        vector = base + change
        self._sent = {held: base, stamp(vector): vector}
        return held, change, vector
