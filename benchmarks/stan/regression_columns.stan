// Squared-exponential regression with f integrated out, and a lengthscale for each of d columns.
// Each prior is log-normal, given as (mu, sigma).
data {
  int n, d;
  array[n] vector[d] x;
  vector[n] y;
  vector[2] amplitude_prior, lengthscale_prior, noise_sd_prior;
}
parameters {
  real<lower=0> amplitude, noise_sd;
  vector<lower=0>[d] lengthscale;
}
model {
  matrix[n, n] K = gp_exp_quad_cov(x, amplitude, to_array_1d(lengthscale));
  amplitude ~ lognormal(amplitude_prior[1], amplitude_prior[2]);
  lengthscale ~ lognormal(lengthscale_prior[1], lengthscale_prior[2]);
  noise_sd ~ lognormal(noise_sd_prior[1], noise_sd_prior[2]);
  y ~ multi_normal_cholesky(zeros_vector(n), cholesky_decompose(add_diag(K, square(noise_sd))));
}
