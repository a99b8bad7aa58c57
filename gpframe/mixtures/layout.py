"""Where things lie in the plain arrays that Python and the compiled loops share."""

# A row of `X` holds its d Gaussian columns, and then its level of each categorical variable. The
# levels of all the variables are numbered in one sequence.

# `theta` holds these four numbers, the base's mean (d), the diagonal of its scale (d), and then
# the scale's correlations (d × d), whose upper triangle is not read. Those are sampled under an LKJ
# prior, unless its shape is inf.
CONCENTRATION, MEAN_COUNT, DOF, LKJ, MEANS = range(5)

# `priors` has a row for each of the first 4 + 2d, which lies between LOWER and UPPER. From TABLE on
# it holds log p(x) at u = CENTRE + WIDTH sinh(t), for t evenly spaced in ±REACH. Here u is
# log(x − ORIGIN) if POSITIVE, and otherwise x. With PER_DOF it is the density of x / dof instead.
SAMPLED, POSITIVE, PER_DOF, ORIGIN, LOWER, UPPER, CENTRE, WIDTH, TABLE = range(9)
REACH = 30.0

# A cluster is a block of rows: some numbers, a mean, d pivots, each level's count, the log chance
# of each level for a row that joins and for one that stays, and a lower triangle.
NUMBERS, MEAN, PIVOTS, LEVELS, LOG_JOINING, LOG_STAYING, TRIANGLE = range(7)
COUNT, VARIABLES, EVIDENCE, LOG_DET, JOIN, STAY, SHRINK, EXPONENT = range(8)

# The Dirichlet prior of a categorical variable counts as this many rows. For two levels that are
# equally common, that makes it uniform.
PRIOR_ROWS = 2.0
