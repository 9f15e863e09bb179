"""Every threshold of the verdict, each with its reason.

A *size* is that of a variable, from `numopt.scale`. A *stride* is the largest change that a step
makes in any variable, relative to its size.
"""

# When the verdict is asked for.

#: The estimated error of x at which Newton's steps are expected to finish the run.
FIRST_ERROR = 2e-6
#: The same with differences, whose iterations are dearer. One Newton step about squares it.
FIRST_DIFFERENCED_ERROR = 2e-4
#: A refused certificate costs several iterations, so the next waits for an error this much lower.
PATIENCE = 300
#: Iterations between looks for a shortcut in a long run.
CHECKPOINT = 30
#: Growth of x beyond its start that no change of units explains.
RUNAWAY = 1e60

# Which linear algebra examines the Hessian. These change the cost, and never the meaning.

#: Products that CG usually needs. A matrix that costs no more is formed at once.
USUAL_PRODUCTS = 50
#: The same where the objective knows coordinates in which the Hessian is nearly the identity.
WHITENED_PRODUCTS = 4
#: Variables up to which a matrix and its eigenvalues take over wherever CG cannot decide.
MOST_DENSE = 500
#: Beyond that, CG gets this many products, or as many derivatives as the run has used.
LEAST_PRODUCTS = 1000

# The certificate.

#: Newton steps in one certificate. Near a regular minimum, more are never needed.
NEWTON_STEPS = 4
#: A longer stride than this is not near a minimum.
REACH = 1e-2
#: Over a stride up to this, the Hessian stays close enough to give error bars.
SAME_HESSIAN = 1e-3
#: The error of x that is aimed for, as a power of the precision: 1e-8, which is about as well as
#: values can locate a minimum, and 2e-10 where `minimize` has the exact gradient.
DIGITS, EXACT_DIGITS = 0.5, 0.62
#: The change in f that a test of the model looks for, as a power of the precision. It is 8,000
#: times the rounding error, so the test can tell a tenth of it.
VISIBLE = 0.75
#: How far values of f may be from the model's, as a share of that change.
MISMATCH = 0.1
#: A pivot of a Hessian with a unit diagonal that is smaller than this may be only error.
LEAST_PIVOT = 1e-9
#: A variable below this share of its size at the start is taken to be zero.
ZERO = 1e-11

# The probe.

#: A difference in f counts if it is this many times the noise. Of the hundreds of values that a
#: probe compares, none is then lower by chance.
MARGIN = 10
#: The same at a distant point, whose noise is measured only roughly.
FAR_MARGIN = 100
#: A move as long as x itself must gain this power of the precision, relative to f.
FAR_DIGITS = 0.6
#: A curvature below this share of the largest may be only error.
FLAT = 1e-6
#: Along a valley or a kink there is always a little more to gain. A gain below this share of f is
#: not pursued.
SETTLED = 1e-7
#: A fit is levelling off only if its model promises less than this share of f. With up to ten
#: thousand points, that is less than the gain that moves a parameter by its error bar.
TRIFLING = 1e-4
#: Growth beyond the start that, with a singular Hessian, means that x is leaving for good.
FAR = 1e5
#: Variables that are tested for a plateau, and flat directions that are walked along.
MOST_SUSPECTS = 5
#: How far from a kink gradients are sampled: a thousand steps of a forward difference.
KINK_RADIUS = 1e-5

# With constraints. The size of a constraint is its change when the variables move by their sizes.

#: The violation that is aimed for, relative to that size. Newton's steps reach it at little cost,
#: and it leaves less than 1e-6 in a constraint whose terms are 1e5.
FEASIBLE = 1e-11
#: The slope of the Lagrangian that is aimed for, relative to the terms that cancel in it.
STATIONARY = 1e-8
#: The same two where the method can go no further, and a walk finds no lower point either.
BARELY_FEASIBLE, BARELY_STATIONARY = 1e-8, 1e-5
#: A limit that is further away than this share of its size can have no multiplier.
NEAR = 1e-3
#: The terms of a variable count as at least this share of the largest, whose rounding reaches it.
LEAST_TERMS = 1e-4
#: A multiplier with less than this share of the slope of f may be only error, so the verdict also
#: looks for a way down that leaves its constraint.
WEAK = 1e-6
#: A curvature of this share of the terms is regular under any tolerance.
CURVED = 1e-2
#: Each step of inverse iteration gains a decade or so, as the shift is within one of the least.
INVERSE_ITERATIONS = 4
#: The strides of a walk along a flat direction. At the first, a cubic term just shows. Those
#: beyond 1 are taken only while f falls, and get a variable away from zero.
STRIDES = 3e-3, 3e-2, 0.3, 3.0, 30.0, 300.0
#: Those along Newton's step, which leads down from the very start if it does at all.
STRIDES_DOWN = 1e-8, 1e-6, 1e-4, 1e-3, 1e-2, 0.1
#: Gauss-Newton steps back to the constraints. They converge quadratically, or not at all.
RESTORING_STEPS = 12
#: Growth of x beyond every number of the problem, at which no digit of those is left in a sum.
UNBOUNDED = 1e16
#: The same where the method has stalled, or the Hessian is singular.
FADED = 1e6
#: Variables up to which gradients are sampled around a kink. The cost grows as their fourth power.
MOST_SAMPLED = 100
#: A mean of the gradients around a kink counts as zero below this share of the longest. It is the
#: most that their sampling within ten times `KINK_RADIUS` can resolve.
BALANCED = 1e-4
