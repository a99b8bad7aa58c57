// Binary outcomes under a fixed squared-exponential kernel, non-centred.
data {
  int n, d;
  array[n] vector[d] x;
  array[n] int<lower=0, upper=1> y;
  real amplitude, lengthscale, jitter;
  int<lower=0, upper=1> probit;
}
transformed data {
  matrix[n, n] L = cholesky_decompose(add_diag(gp_exp_quad_cov(x, amplitude, lengthscale), jitter));
  matrix[n, n] signed_L = diag_pre_multiply(2 * to_vector(y) - 1, L);
}
parameters {
  vector[n] z;
}
model {
  z ~ std_normal();
  if (probit) {
    target += std_normal_lcdf(signed_L * z);
  } else {
    y ~ bernoulli_logit_glm(L, 0, z);
  }
}
generated quantities {
  vector[n] f = L * z;
}
