// With no priors: the squared misfit of the gradient benchmark, in all 24 parameters.
// With them: the posterior under weighted SEP errors, on soilbayes' unconstrained coordinates.
functions {
  #include six_pools.stanfunctions

  // Eq. 6 of Elshall et al. (2019), after Schoups and Vrugt (2010).
  real sep_lpdf(vector y, vector mean, vector sd, real xi, real beta) {
    real g1 = tgamma((1 + beta) / 2);
    real g3 = tgamma(3 * (1 + beta) / 2);
    real m1 = tgamma(1 + beta) / sqrt(g1 * g3);
    real sigma = sqrt((1 - m1 ^ 2) * (xi ^ 2 + xi ^ -2) + 2 * m1 ^ 2 - 1);
    real omega = sqrt(g3) / ((1 + beta) * g1 ^ 1.5);
    vector[rows(y)] z = m1 * (xi - 1 / xi) + sigma * (y - mean) ./ sd;
    for (i in 1 : rows(y)) z[i] = z[i] < 0 ? -z[i] * xi : z[i] / xi;
    return rows(y) * log(2 * sigma * omega / (xi + 1 / xi)) - sum(log(sd))
           - (g3 / g1) ^ (1 / (1 + beta)) * sum(pow(z, 2 / (1 + beta)));
  }
}
data {
  int n;
  real h;
  vector[n] temperature, moisture;
  vector[28] fixed;  // The soil's 24, then sigma0, sigma1, xi and beta.
  int n_priors;
  array[n_priors] int place, is_uniform;
  vector[n_priors] a, b;  // A uniform's ends, or a log-normal's location and scale.
  int n_observed;
  array[n_observed] int earlier, later;
  vector[n_observed] share, observed;
  real weight;
}
transformed data {
  matrix[n, 6] c = conditions(temperature, moisture, h, fixed[23], fixed[22], fixed[5], fixed[9]);
  vector[n] of_decay = arrhenius(temperature, fixed[3]);
}
parameters {
  vector[n_priors ? n_priors : 24] u;
}
model {
  if (n_priors) {
    array[28] real p = to_array_1d(fixed);
    for (i in 1 : n_priors) {
      p[place[i]] = is_uniform[i] ? a[i] + (b[i] - a[i]) * inv_logit(u[i]) : exp(u[i]);
      target += is_uniform[i] ? logistic_lpdf(u[i] | 0, 1) : normal_lpdf(u[i] | a[i], b[i]);
    }
    vector[n] f = efflux(p, c, of_decay, arrhenius(temperature, p[7]), h);
    vector[n_observed] mean = (1 - share) .* f[earlier] + share .* f[later];
    target += weight * sep_lpdf(observed | mean, p[25] + p[26] * mean, p[27], p[28]);
  } else {
    matrix[n, 6] own = conditions(temperature, moisture, h, u[23], u[22], u[5], u[9]);
    vector[n] f = efflux(to_array_1d(u), own, arrhenius(temperature, u[3]),
                         arrhenius(temperature, u[7]), h);
    target += dot_self(f - 1) / n;
  }
}
