/* The reference's own copy of the polynomials, lowest coefficient first. They never change. */
#ifndef TESTS_SUPPORT_POLYNOMIALS_H
#define TESTS_SUPPORT_POLYNOMIALS_H

typedef struct polynomial {
    int terms;
    double coefficient[28];
} polynomial;

/* Each has one for f32, and then one for f64. */
static const polynomial LOG[2] = {
    {8,
     {0x1.715476p+0, -0x1.71552cp-1, 0x1.ec74bap-2, -0x1.70de26p-2, 0x1.263f78p-2, -0x1.feb49ep-3,
      0x1.dba2f6p-3, -0x1.22c6c2p-3}},
    {20,
     {0x1.71547652b82fep+0, -0x1.71547652b82f3p-1, 0x1.ec709dc39ff6dp-2, -0x1.71547652bab08p-2,
      0x1.2776c50f61446p-2, -0x1.ec709dc1869ccp-3, 0x1.a6176247fc23bp-3, -0x1.7154767a47580p-3,
      0x1.484b28f3844e4p-3, -0x1.2776d75e59649p-3, 0x1.0c97fde60e3dep-3, -0x1.ec67679429d2ap-4,
      0x1.c6e584cc9d558p-4, -0x1.a70237f67955fp-4, 0x1.8704205553870p-4, -0x1.658ec76288565p-4,
      0x1.63100d02793ebp-4, -0x1.90b01013ac8fbp-4, 0x1.6f9bcc140ff64p-4, -0x1.441e0126fdecbp-5}},
};

static const polynomial SIN[2] = {
    {5, {0x1.d976f4p+1, -0x1.8568aap+2, 0x1.805128p+1, -0x1.68a2eep-1, 0x1.75f992p-4}},
    {9,
     {0x1.d976f421bde0bp+1, -0x1.8568b93d3aea9p+2, 0x1.8054d396153adp+1, -0x1.6941ca3e4bd8fp-1,
      0x1.8c29a1a0e5154p-4, -0x1.1c5c80f347892p-7, 0x1.1fd973ca5cb8cp-11, -0x1.b0cabe280a92dp-16,
      0x1.ea144a151edeep-21}},
};

static const polynomial COS[2] = {
    {5, {0x1.2d6abep+0, -0x1.73db92p+2, 0x1.31d1fep+2, -0x1.917ccep+0, 0x1.0922cap-2}},
    {9,
     {0x1.2d6abe44afc43p+0, -0x1.73dbb801f3045p+2, 0x1.31d75725ba850p+2, -0x1.927889c66aea6p+0,
      0x1.1bbb072668473p-2, -0x1.f1d5236838b61p-6, 0x1.29c782a2f2c42p-9, -0x1.022ed0d09b6b1p-13,
      0x1.4776cc857c4cfp-18}},
};

static const polynomial CENTRE[2] = {
    {11,
     {0x1.1be4ccp+1, -0x1.ea0ce2p-3, -0x1.c6b712p-9, 0x1.f7c708p-12, 0x1.1cdd98p-14, 0x1.258b40p-19,
      -0x1.a90f44p-22, -0x1.a658ccp-25, -0x1.07ef2ap-32, 0x1.55ed0ap-32, 0x1.29de78p-36}},
    {26, {0x1.1be4cbdd6b7a0p+1,   -0x1.ea0cc3581f3c2p-3,  -0x1.c6b541cc40698p-9,
          0x1.f79838005ee88p-12,  0x1.1cc43295a0516p-14,  0x1.2a835d19c003cp-19,
          -0x1.a3c71a967e009p-22, -0x1.c17bed91a7ce5p-25, -0x1.9938e0b5b83f1p-31,
          0x1.cd52cd2cd7eccp-32,  0x1.651830168f812p-35,  -0x1.769f580cb89c9p-41,
          -0x1.e8f52a0aafd46p-42, -0x1.fecfa11bdf898p-46, 0x1.0c1612b4e1e5bp-49,
          0x1.e237b7bcce91dp-52,  0x1.1d4966ba33659p-56,  -0x1.983f81d1c0525p-59,
          -0x1.ac460d7388232p-62, -0x1.696fc064f139dp-69, 0x1.cb3dee5253765p-69,
          0x1.2a2c89bd7c0e3p-72,  -0x1.4bd82878f7725p-78, -0x1.20d7ecc54918ep-79,
          -0x1.240e57dd57096p-83, -0x1.9f92092ce4f16p-89}},
};

static const polynomial TAIL[2] = {
    {10,
     {0x1.9c696cp+2, 0x1.2a83e6p+1, 0x1.9e2f04p-2, 0x1.6f2c22p-5, 0x1.11925ap-8, 0x1.30aa8ep-12,
      -0x1.0c524ep-16, -0x1.0f3998p-15, 0x1.ead112p-16, 0x1.ef933ap-18}},
    {28, {0x1.9c696c5d0ee00p+2,   0x1.2a83e33bce615p+1,   0x1.9e2fb3a8e7763p-2,
          0x1.6f34f27a1d923p-5,   0x1.105be5a6a0db3p-8,   0x1.1ef3974763e55p-12,
          0x1.34f37fe098172p-16,  -0x1.84e49d9c003d9p-18, 0x1.05b32624bdcfap-17,
          -0x1.ae0274ed19befp-18, 0x1.d7ecb761842fap-19,  -0x1.7e5d3d1581d34p-21,
          -0x1.8d1e756380db4p-21, 0x1.a356b71024d6bp-21,  -0x1.04d3bc9ba1766p-22,
          -0x1.ee48f3ae376c0p-24, 0x1.1ed44714e8561p-23,  -0x1.d77db88e80dfdp-26,
          -0x1.f836094fdc34ep-26, 0x1.570e731894d79p-26,  0x1.06a9980aa2c96p-28,
          -0x1.dca21c92e8be2p-28, -0x1.a1379044659f7p-31, 0x1.c407fec87905bp-30,
          0x1.9a6262ea0c574p-32,  -0x1.8fb593b7a3576p-33, -0x1.786cf93aa3cd2p-34,
          -0x1.644ff307cb869p-37}},
};

static const polynomial EXP[2] = {
    {7,
     {0x1.000000p+0, 0x1.62e430p-1, 0x1.ebfbd8p-3, 0x1.c6af78p-5, 0x1.3b30b0p-7, 0x1.5f0a66p-10,
      0x1.3f906cp-13}},
    {12,
     {0x1.000000p+0, 0x1.62e42fefa39efp-1, 0x1.ebfbdff82c5a5p-3, 0x1.c6b08d704a122p-5,
      0x1.3b2ab6fb9ffb3p-7, 0x1.5d87fe78a111cp-10, 0x1.4309130f139cbp-13, 0x1.ffcbfc595bcf6p-17,
      0x1.62bfc71ea7788p-20, 0x1.b5253f6036401p-24, 0x1.e61c1058a1947p-28, 0x1.e9471c875b804p-32}},
};

/* Counts are always worked out in f64. */
static const polynomial STIRLING[2] = {
    [1] = {9,
           {0.04166666666665589, -0.0024305555412306398, 0.0007688458500285703,
            -0.0005902938284786331, 0.0008278958870745769, -0.001649144153978788,
            0.0030907609769418435, -0.0031008507572966204, 0.0006050274568322757}},
};

#endif
