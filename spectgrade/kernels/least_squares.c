/* One Gauss-Newton step of a template toward a scan. least_squares.py states the problem. */

#include "kernel.h"

#define MOST 48 /* Unknowns, and one for the samples. */
#define BLOCK 256
#define MOST_PIVOTS 1000
#define RIDGE 1e-5 /* Outweighs float32's rounding where parts are alike, or out of view. */

typedef double Matrix[MOST][MOST];

typedef struct {
    Size points, parts, parameters;
    const float *images;    /* (part, point) */
    const float *gradients; /* (part, 3, point) */
    const float *jacobian;  /* (parameter, 3, point) */
    const float *trust;     /* (point) */
} Template;

INLINE double dot(const float *first, const float *second) {
    const Vector *a = (const Vector *)first, *b = (const Vector *)second;
    Vector sums[4] = {{0}};
    for (int at = 0; at < BLOCK / 8; at += 4)
        for (int i = 0; i < 4; i++) sums[i] += a[at + i] * b[at + i];
    const Vector v = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    return ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]));
}

/* Adds up the products of the design's rows: the samples, a constant, the parts and, if the parts'
   `weights` are known, the effect of each parameter. Rows that an earlier call did are skipped. */
INLINE void add_products(const Template *t, const float *samples, const double *weights,
                         Matrix products) {
    const Size fixed = 2 + t->parts, first = weights ? fixed : 0;
    const Size count = weights ? fixed + t->parameters : fixed;
    _Alignas(32) float rows[MOST][BLOCK], slope[3][BLOCK], *trust = rows[1];
    for (Size at = 0; at < t->points; at += BLOCK) {
        const Size length = smaller(BLOCK, t->points - at);
        if (length < BLOCK) memset(rows, 0, count * sizeof rows[0]);
        for (Size i = 0; i < length; i++) {
            float sample = samples[at + i], own_trust = t->trust[at + i];
            trust[i] = sample == sample ? own_trust : 0;
            rows[0][i] = (sample == sample ? sample : 0) * own_trust;
        }
        for (Size part = 0; part < t->parts; part++)
            for (Size i = 0; i < length; i++)
                rows[2 + part][i] = trust[i] * t->images[part * t->points + at + i];
        if (weights) {
            memset(slope, 0, sizeof slope);
            for (Size row = 0; row < 3 * t->parts; row++) {
                const float weight = (float)weights[row / 3];
                const float *gradient = t->gradients + row * t->points + at;
                if (weight != 0)
                    for (Size i = 0; i < length; i++) slope[row % 3][i] += weight * gradient[i];
            }
            for (Size parameter = 0; parameter < t->parameters; parameter++) {
                const float *x = t->jacobian + 3 * parameter * t->points + at;
                const float *y = x + t->points, *z = y + t->points;
                for (Size i = 0; i < length; i++)
                    rows[fixed + parameter][i] =
                        -trust[i] * (x[i] * slope[0][i] + y[i] * slope[1][i] + z[i] * slope[2][i]);
            }
        }
        for (Size a = first; a < count; a++)
            for (Size b = 0; b <= a; b++) products[b][a] = products[a][b] += dot(rows[a], rows[b]);
    }
    for (Size a = first; a < count; a++)
        if (a > 1) products[a][a] += RIDGE * (products[a][a] + RIDGE);
}

/* The sweep operator takes an unknown into the regression of row 0, or out of it again.
   Column 0 then holds the solution for those that are in, and the pull on the others. */
INLINE void sweep(Matrix m, Size count, Size k) {
    const double pivot = 1 / m[k][k];
    for (Size b = 0; b < count; b++) m[k][b] *= pivot;
    for (Size a = 0; a < count; a++) {
        const double factor = m[a][k];
        if (a == k) continue;
        for (Size b = 0; b < count; b++) m[a][b] -= factor * m[k][b];
        m[a][k] = -factor * pivot;
    }
    m[k][k] = pivot;
}

/* Non-negative least squares for the parts, by Murty's principal pivoting. */
INLINE void fit_parts(Matrix m, Size count, Size parts, double *weights) {
    int in[MOST] = {0};
    for (int pivots = 0; pivots < MOST_PIVOTS; pivots++) {
        Size k = 2;
        while (k < 2 + parts && !(in[k] ? m[k][0] < 0 : m[k][0] > 1e-9)) k++;
        if (k == 2 + parts) break;
        sweep(m, count, k);
        in[k] = !in[k];
    }
    for (Size part = 0; part < parts; part++) weights[part] = in[2 + part] ? m[2 + part][0] : 0;
}

/* Writes the share of the template in view, the share of the variance that it explains, the parts'
   weights and, if there is a `precision`, the step. `answer` comes filled with zeros. */
KERNEL void fit_template(const Template *t, const float *samples, const double *precision,
                         const double *pull, double points_per_blob, double least_noise,
                         double *answer) {
    const Size fixed = 2 + t->parts, count = fixed + t->parameters;
    double *weights = answer + 2, *step = weights + t->parts;
    Matrix products = {{0}}, m;
    Size seen = 0;
    for (Size i = 0; i < t->points; i++) seen += samples[i] == samples[i];
    answer[0] = (double)seen / t->points;
    if (!seen) return;

    add_products(t, samples, NULL, products);
    memcpy(m, products, fixed * sizeof m[0]);
    sweep(m, fixed, 1);
    const double total = m[0][0];
    if (!(total > RIDGE * products[0][0])) return;
    fit_parts(m, fixed, t->parts, weights);
    answer[1] = 1 - m[0][0] / total;
    if (!precision) return;

    const double variance = points_per_blob * (m[0][0] / seen + least_noise * least_noise);
    add_products(t, samples, weights, products);
    for (Size a = 0; a < t->parameters; a++)
        for (Size b = 0; b < t->parameters; b++) {
            const double belief = variance * precision[a * t->parameters + b];
            products[fixed + a][fixed + b] += belief;
            products[0][fixed + a] = products[fixed + a][0] += belief * pull[b];
        }
    sweep(products, count, 1);
    for (Size k = fixed; k < count; k++) sweep(products, count, k);
    double moved_weights[MOST];
    fit_parts(products, count, t->parts, moved_weights);
    for (Size a = 0; a < t->parameters; a++) step[a] = products[fixed + a][0];
}
