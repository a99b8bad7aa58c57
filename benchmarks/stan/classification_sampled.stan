// Binary outcomes by the logit link, non-centred, with the kernel's parameters sampled too.
// Each prior is log-normal, given as (mu, sigma).
data {
  int n, d;
  array[n] vector[d] x;
  array[n] int<lower=0, upper=1> y;
  vector[2] amplitude_prior, lengthscale_prior;
  real jitter;
}
parameters {
  real<lower=0> amplitude, lengthscale;
  vector[n] z;
}
transformed parameters {
  vector[n] f = amplitude * (cholesky_decompose(add_diag(gp_exp_quad_cov(x, 1, lengthscale), jitter)) * z);
}
model {
  amplitude ~ lognormal(amplitude_prior[1], amplitude_prior[2]);
  lengthscale ~ lognormal(lengthscale_prior[1], lengthscale_prior[2]);
  z ~ std_normal();
  y ~ bernoulli_logit(f);
}
