// Squared-exponential regression with f integrated out, on one input.
// Each prior is log-normal, given as (mu, sigma). A sigma of 0 on the noise means p(sd) ∝ 1 / sd.
data {
  int n;
  array[n] real x;
  vector[n] y;
  vector[2] amplitude_prior, lengthscale_prior, noise_sd_prior;
}
parameters {
  real<lower=0> amplitude, lengthscale, noise_sd;
}
model {
  matrix[n, n] K = add_diag(gp_exp_quad_cov(x, amplitude, lengthscale), square(noise_sd));
  amplitude ~ lognormal(amplitude_prior[1], amplitude_prior[2]);
  lengthscale ~ lognormal(lengthscale_prior[1], lengthscale_prior[2]);
  if (noise_sd_prior[2] > 0) {
    noise_sd ~ lognormal(noise_sd_prior[1], noise_sd_prior[2]);
  } else {
    target += -log(noise_sd);
  }
  y ~ multi_normal_cholesky(zeros_vector(n), cholesky_decompose(K));
}
