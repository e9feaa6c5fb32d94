/* Private to the inline headers: the coefficients of their polynomials, lowest power first. They
 * are part of the definition of the numbers, and never change. Each decimal names exactly one float
 * or double; hexadecimal floats would need C++17. */
#ifndef ISODROP_POLYNOMIALS_H
#define ISODROP_POLYNOMIALS_H

/* log2(1 + f) / f, for f in [-0.293, 0.4141]. */
#define ISODROP_LOG32_                                                                             \
    1.442695F, -0.72135293F, 0.48091403F, -0.36022243F, 0.2873515F, -0.24936794F, 0.23224442F,     \
        -0.14198066F
#define ISODROP_LOG64_                                                                             \
    1.4426950408889634, -0.7213475204444805, 0.48089834696292294, -0.36067376022280984,            \
        0.2885390082013298, -0.24044917342037164, 0.20609928877049008, -0.18033688126244485,       \
        0.16029960625795703, -0.14426964050942306, 0.1311492763359458, -0.12021580181555139,       \
        0.11105872988431054, -0.10327360020126751, 0.09546291952321595, -0.08729436764453664,      \
        0.08668522912883218, -0.09782415657062764, 0.08974818914520949, -0.0395650885110946

/* sqrt(2 ln 2) sin(pi t) / t, as a polynomial in t^2, for t^2 from 0 to 0.25. */
#define ISODROP_SIN32_ 3.6989427F, -6.084513F, 3.0024767F, -0.70436805F, 0.09130246F
#define ISODROP_SIN64_                                                                             \
    3.6989426769976084, -6.084516820712147, 3.002588699610405, -0.7055800629658949,                \
        0.096719390260039, -0.008678019489306164, 0.0005490292035531404, -2.5796411279235452e-05,  \
        9.128437478268068e-07

/* sqrt(2 ln 2) cos(pi t), as a polynomial in t^2, for t^2 from 0 to 0.25. */
#define ISODROP_COS32_ 1.17741F, -5.8102765F, 4.778442F, -1.5683106F, 0.25892177F
#define ISODROP_COS64_                                                                             \
    1.1774100225154747, -5.810285570052717, 4.778768336147621, -1.5721517667215408,                \
        0.27708064243240144, -0.030385288789044455, 0.002271876046028549, -0.00012311118782142507, \
        4.879594717164747e-06

/* The normal quantile of u, divided by 2u - 1, as a polynomial in l = log2(64 u (1 - u)), for l
 * from -7 to 4. */
#define ISODROP_CENTRE32_                                                                          \
    2.2179198F, -0.23928238F, -0.003469201F, 0.00048043963F, 6.791725e-05F, 2.1870728e-06F,        \
        -3.9586763e-07F, -4.9167646e-08F, -2.400468e-10F, 3.1097983e-10F, 1.6931893e-11F
#define ISODROP_CENTRE64_                                                                          \
    2.217919810404922, -0.23928215611149822, -0.00346914699741847, 0.0004802652402060366,          \
        6.789359971472552e-05, 2.2240962039843636e-06, -3.909484943827144e-07,                     \
        -5.232683543171171e-08, -7.443708069333095e-10, 4.195712274164508e-10,                     \
        4.05969426272565e-11, -6.654631286580974e-13, -4.342816530887866e-13,                      \
        -2.8355709562411555e-14, 1.8602218580773473e-15, 4.182571367047286e-16,                    \
        1.546542428327544e-17, -2.7663965589581783e-18, -3.627618858502819e-19,                    \
        -2.3917863186632565e-21, 3.0390080866679044e-21, 2.466437327340007e-22,                    \
        -4.288987925499787e-24, -1.866607088660561e-24, -1.179604903869712e-25,                    \
        -2.6226182667696668e-27

/* The same ratio where l is below -7, as a polynomial in log2((4 - l) / 32). */
#define ISODROP_TAIL32_                                                                            \
    6.4439344F, 2.3321502F, 0.40447623F, 0.04482085F, 0.0041743726F, 0.00029055236F,               \
        -1.5993208e-05F, -3.2332537e-05F, 2.9254954e-05F, 7.3846445e-06F
#define ISODROP_TAIL64_                                                                            \
    6.443934527279907, 2.3321498910925222, 0.4044788429108534, 0.044825051868359965,               \
        0.004155868117439554, 0.0002736583014319773, 1.841492474097387e-05,                        \
        -5.794957726124874e-06, 7.799261831460756e-06, -6.40764231461028e-06,                      \
        3.516112813136175e-06, -7.12208847176391e-07, -7.396917393602093e-07,                      \
        7.810792528477496e-07, -2.4291416320824724e-07, -1.150846873107027e-07,                    \
        1.33565258989209e-07, -2.7444393918910817e-08, -2.934894754953795e-08,                     \
        1.9968513150577704e-08, 3.8222420876247e-09, -6.935926627230387e-09,                       \
        -7.589133840017926e-10, 1.6444800400914701e-09, 3.732423663784069e-10,                     \
        -1.8176673858655388e-10, -8.558928992299205e-11, -1.0127004716774812e-11

/* 2^r, for r in [-0.5, 0.5]. */
#define ISODROP_EXP32_                                                                             \
    1.0F, 0.6931472F, 0.24022645F, 0.055503592F, 0.009618841F, 0.0013391137F, 0.00015238006F
#define ISODROP_EXP64_                                                                             \
    1.0, 0.6931471805599453, 0.24022650695910133, 0.05550410866482226, 0.009618129107593498,       \
        0.0013333558146380658, 0.00015403530457765014, 1.5252733805508415e-05,                     \
        1.3215435001110848e-06, 1.0178086773687693e-07, 7.073826046303358e-09,                     \
        4.449955477539561e-10

/* n (n ln n - n + ln(2 pi) / 2 - ln k!), as a polynomial in 1 / n^2, where n is k + 1/2. It is
 * fitted at the integers k from 0 on, and holds only there. */
#define ISODROP_STIRLING64_                                                                        \
    0.04166666666665589, -0.0024305555412306398, 0.0007688458500285703, -0.0005902938284786331,    \
        0.0008278958870745769, -0.001649144153978788, 0.0030907609769418435,                       \
        -0.0031008507572966204, 0.0006050274568322757

/* On NVIDIA's GPUs a double literal costs two instructions, and constant memory none. */
#if defined(__CUDACC__) && !defined(__HIP__)
static __constant__ double isodrop_LOG_table_[] = {ISODROP_LOG64_};
static __constant__ double isodrop_SIN_table_[] = {ISODROP_SIN64_};
static __constant__ double isodrop_COS_table_[] = {ISODROP_COS64_};
static __constant__ double isodrop_CENTRE_table_[] = {ISODROP_CENTRE64_};
static __constant__ double isodrop_TAIL_table_[] = {ISODROP_TAIL64_};
static __constant__ double isodrop_EXP_table_[] = {ISODROP_EXP64_};
static __constant__ double isodrop_STIRLING_table_[] = {ISODROP_STIRLING64_};
#endif

/* OpenACC does not take a static array to the device. */
#ifdef _OPENACC
#define ISODROP_TABLE_ const
#else
#define ISODROP_TABLE_ static const
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses): c is declared here */
/* Each declares the array `c`, with the coefficients of the polynomial `name`. */
#define ISODROP_COEFFICIENTS32_(c, name) ISODROP_TABLE_ float c[] = {ISODROP_##name##32_}
#if defined(ISODROP_NVIDIA_DEVICE_) && defined(__CUDACC__)
#define ISODROP_COEFFICIENTS64_(c, name) const auto &c = isodrop_##name##_table_
#else
#define ISODROP_COEFFICIENTS64_(c, name) ISODROP_TABLE_ double c[] = {ISODROP_##name##64_}
#endif
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
