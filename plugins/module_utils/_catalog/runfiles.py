"""CUDA Toolkit releases and their runfiles, oldest first.

Sources, read 2026-12: NVIDIA's release notes and download links. NVIDIA publishes only MD5 sums, so the sha256
sums are those that Spack records (spack/spack-packages, builtin/packages/cuda). The number 13.5.1 is inferred
from "13.5 Update 1".
"""

from __future__ import annotations

from dataclasses import dataclass

from .._version import major, numbers, series, starts_with
from .systems import UPSTREAMS

_OLD_HOST = "https://developer.nvidia.com"


@dataclass(frozen=True)
class Runfile:
    release: str
    driver: str | None  # the bundled one, which is part of the name
    path: str
    sha256: str
    host: str | None = None  # where it is not the host that a mirror replaces

    @property
    def url(self) -> str:
        return f"{self.host or UPSTREAMS['nvidia']}/{self.path}"


# The release, the driver that it bundles, the architecture and the sha256.
_RUNFILES = (
    ("10.0.130", "410.48", "x86_64", "92351f0e4346694d0fcb4ea1539856c9eb82060c25654463bfd8574ec35ee39a"),
    ("10.1.243", "418.87.00", "x86_64", "e7c22dc21278eb1b82f34a60ad7640b41ad3943d929bebda3008b72536855d31"),
    ("10.2.89", "440.33.01", "x86_64", "560d07fdcf4a46717f2242948cd4f92c5f9b6fc7eae10dd996614da913d5ca11"),
    ("11.0.2", "450.51.05", "x86_64", "48247ada0e3f106051029ae8f70fbd0c238040f58b0880e55026374a959a69c1"),
    ("11.0.2", "450.51.05", "aarch64", "23851e30f7c47a1baad92891abde0adbc783de5962c7480b9725198ceacda4a0"),
    ("11.0.3", "450.51.06", "x86_64", "b079c4e408adf88c3f1ffb8418a97dc4227c37935676b4bf4ca0beec6c328cc0"),
    ("11.0.3", "450.51.06", "aarch64", "1e24f61f79c1043aa3d1d126ff6158daa03a62a51b5195a2ed5fbe75c3b718f3"),
    ("11.1.0", "455.23.05", "x86_64", "858cbab091fde94556a249b9580fadff55a46eafbcb4d4a741d2dcd358ab94a5"),
    ("11.1.0", "455.23.05", "aarch64", "878cbd36c5897468ef28f02da50b2f546af0434a8a89d1c724a4d2013d6aa993"),
    ("11.1.1", "455.32.00", "x86_64", "3eae6727086024925ebbcef3e9a45ad379d8490768fd00f9c2d8b6fd9cd8dd8f"),
    ("11.1.1", "455.32.00", "aarch64", "9ab1dbafba205c06bea8c88e38cdadb3038af19cb56e7b3ba734d3d7a84b8f02"),
    ("11.2.0", "460.27.04", "x86_64", "9c50283241ac325d3085289ed9b9c170531369de41165ce271352d4a898cbdce"),
    ("11.2.0", "460.27.04", "aarch64", "c11dc274660e9b47b0f25ca66861a7406246a7191f1b04d0710515fcac0fa6cd"),
    ("11.2.1", "460.32.03", "x86_64", "1da98cb897cc5f58a7445a4a66ca4f6926867706cb3af58a669cdcd8dc3d17c8"),
    ("11.2.1", "460.32.03", "aarch64", "4b322fa6477d1a2cd2f2f526fa520c0f90bef2c264ef8435cb016bebb5456c5e"),
    ("11.2.2", "460.32.03", "x86_64", "0a2e477224af7f6003b49edfd2bfee07667a8148fe3627cfd2765f6ad72fa19d"),
    ("11.2.2", "460.32.03", "aarch64", "2f915ad631331eebdafaabd971723a60290ae8bb090d771075b9e6a0b28cbae6"),
    ("11.3.0", "465.19.01", "x86_64", "262da7f77db177b153a6b70b5812210f3f72f00eb608ab9cf2a4582328c4bf5c"),
    ("11.3.0", "465.19.01", "aarch64", "f7b284cf055fcf18be9a9aa216e3c7968d3e011446eb0c7200a3353c223ce718"),
    ("11.3.1", "465.19.01", "x86_64", "ad93ea98efced35855c58d3a0fc326377c60917cb3e8c017d3e6d88819bf2934"),
    ("11.3.1", "465.19.01", "aarch64", "39990d3da88b21289ac20850bc183f0b66275f32e1f562b551c05843bf506e4c"),
    ("11.4.0", "470.42.01", "x86_64", "d219db30f7415a115a4ea22bdbb5984b0a18f7f891cad6074c5da45d223aaa4b"),
    ("11.4.0", "470.42.01", "aarch64", "f0c8e80d98a601ddca031b6764459984366008c7d3847e7c7f99b36bd4438e3c"),
    ("11.4.1", "470.57.02", "x86_64", "dd6c339a719989d2518f5d54eeac1ed707d0673f8664ba0c4d4b2af7c3ba0005"),
    ("11.4.1", "470.57.02", "aarch64", "8efa725a41dfd3c0c0f453c2dd535d149154102bf2b791718859417b4f84f922"),
    ("11.4.2", "470.57.02", "x86_64", "bbd87ca0e913f837454a796367473513cddef555082e4d86ed9a38659cc81f0a"),
    ("11.4.2", "470.57.02", "aarch64", "f2c4a52e06329606c8dfb7c5ea3f4cb4c0b28f9d3fdffeeb734fcc98daf580d8"),
    ("11.4.3", "470.82.01", "x86_64", "749183821ffc051e123f12ebdeb171b263d55b86f0dd7c8f23611db1802d6c37"),
    ("11.4.3", "470.82.01", "aarch64", "e02db34a487ea3de3eec9db80efd09f12eb69d55aca686cecaeae96a9747b1d4"),
    ("11.4.4", "470.82.01", "x86_64", "44545a7abb4b66dfc201dcad787b5e8352e5b7ddf3e3cc5b2e9177af419c25c8"),
    ("11.4.4", "470.82.01", "aarch64", "c5c08531e48e8fdc2704fa1c1f7195f2c7edd2ee10a466d0e24d05b77d109435"),
    ("11.5.0", "495.29.05", "x86_64", "ae0a1693d9497cf3d81e6948943e3794636900db71c98d58eefdacaf7f1a1e4c"),
    ("11.5.0", "495.29.05", "aarch64", "6ea9d520cc956cc751a5ac54f4acc39109627f4e614dd0b1a82cc86f2aa7d8c4"),
    ("11.5.1", "495.29.05", "x86_64", "60bea2fc0fac95574015f865355afbf599422ec2c85554f5f052b292711a4bca"),
    ("11.5.1", "495.29.05", "aarch64", "73e1d0e97c7fa686efe7e00fb1e5f179372c4eec8e14d4f44ab58d5f6cf57f63"),
    ("11.5.2", "495.29.05", "x86_64", "74959abf02bcba526f0a3aae322c7641b25da040ccd6236d07038f81997b73a6"),
    ("11.5.2", "495.29.05", "aarch64", "31337c8bdc224fa1bd07bc4b6a745798392428118cc8ea0fa4446ee4ad47dd30"),
    ("11.6.0", "510.39.01", "x86_64", "1783da6d63970786040980b57fa3cb6420142159fc7d0e66f8f05c4905d98c83"),
    ("11.6.0", "510.39.01", "aarch64", "5898579f5e59b708520883cb161089f5e4f3426158d1e9f973c49d224085d1d2"),
    ("11.6.1", "510.47.03", "x86_64", "ab219afce00b74200113269866fbff75ead037bcfc23551a8338c2684c984d7e"),
    ("11.6.1", "510.47.03", "aarch64", "80586b003d58030004d465f5331dc69ee26c95a29516fb2488ff10f034139cb2"),
    ("11.6.2", "510.47.03", "x86_64", "99b7a73dcc52a52cef4c1fceb4a60c3015ac9b6404082c1677d9efdaba1d4593"),
    ("11.6.2", "510.47.03", "aarch64", "b20c014c6bba36b13c50da167ad42e9bd1cea24f3b6297b495ea129c0889f36e"),
    ("11.7.0", "515.43.04", "x86_64", "087fdfcbba1f79543b1f78e43a8dfdac5f6db242d042dde820e16dc185892f26"),
    ("11.7.0", "515.43.04", "aarch64", "e777839a618ca9a3d5ad42ded43a1b6392af2321a7327635a4afcc986876a21b"),
    ("11.7.1", "515.65.01", "x86_64", "52286a29706549b7d0feeb0e7e3eca1b15287c436a69fa880ad385b1be3e04db"),
    ("11.7.1", "515.65.01", "aarch64", "1607b98c30cb8efa52b9c8f564ec92d26ee1922cb677740aafacce313e544ecd"),
    ("11.8.0", "520.61.05", "x86_64", "9223c4af3aebe4a7bbed9abd9b163b03a1b34b855fbc2b4a0d1b706ac09a5a16"),
    ("11.8.0", "520.61.05", "aarch64", "e6e9a8d31163c9776b5e313fd7590877c5684e1ecddee741154f95704d4ed27c"),
    ("12.0.0", "525.60.13", "x86_64", "905e9b9516900839fb76064719db752439f38b8cb730b49335d8bd53ddfad392"),
    ("12.0.0", "525.60.13", "aarch64", "cd13e9c65d4c8f895a968706f46064d536be09f9706bce081cc864b7e4fa4544"),
    ("12.0.1", "525.85.12", "x86_64", "1b205a06272f1463f477276fdab903f3f666917c068e520738001e69c7a1875b"),
    ("12.0.1", "525.85.12", "aarch64", "835270a8db419b9dbaefc1bab8fe5caf6f2caf381975c4b0d35cc0718c26074a"),
    ("12.1.0", "530.30.02", "x86_64", "68699036c12d71adb9ad2799dce2ff070270fab4488b90920b9756ab3f52c41c"),
    ("12.1.0", "530.30.02", "aarch64", "1d0dd884f5257c12471dc455dc1a4aee8d620191737c0b2e40f016d8adc9d009"),
    ("12.1.1", "530.30.02", "x86_64", "d74022d41d80105319dfa21beea39b77a5b9919539c0487a05caaf2446d6a70e"),
    ("12.1.1", "530.30.02", "aarch64", "45ea4cd860f0a26d3db8ce032530f2ee0b55abdd587545213d395a73623b4278"),
    ("12.2.0", "535.54.03", "x86_64", "ecf3d2afadcbac029f0f4505785810d52d006e4b87ba79ff3f984336a2bbf518"),
    ("12.2.0", "535.54.03", "aarch64", "9c90d79bb63952cd30f1f57f9f8fe11e7a8967bba6f824df45d3464b5d37e5d8"),
    ("12.2.1", "535.86.10", "x86_64", "c51e814eaa756160a73289b1f35880cc38c18e1ddedc87f46f7ff0d1696bdb95"),
    ("12.2.1", "535.86.10", "aarch64", "a9ae6bd02684c7acfb229484368bf2691d592767ce1aed10ae9aed92c81b9f09"),
    ("12.2.2", "535.104.05", "x86_64", "2b39aae3e7618d9f59a3c8fa1f1bc61f29c0b0e0df75fb05076badb352952ef2"),
    ("12.2.2", "535.104.05", "aarch64", "4113a15e6b27a02638c72edeb5f89de4c9ea312febba12fc4cefff2edc882268"),
    ("12.3.0", "545.23.06", "x86_64", "7c13face3af64d6e1648d6e3101d31c8111e747143acb0077d973c1690820422"),
    ("12.3.0", "545.23.06", "aarch64", "9a8fb8acf46b88faf0d711bda3149e1706efbbae02fcb40ab72addfd0e9ce5df"),
    ("12.3.1", "545.23.08", "x86_64", "b73d18ccd5ff85bbae32b425dfb82729612ede65b07a37cd5e2b574190614038"),
    ("12.3.1", "545.23.08", "aarch64", "bce6bb8b293c33c3ed0c1b65120c70587cc29e1b94ea8679ebb14c32b3858b5e"),
    ("12.3.2", "545.23.08", "x86_64", "24b2afc9f770d8cf43d6fa7adc2ebfd47c4084db01bdda1ce3ce0a4d493ba65b"),
    ("12.3.2", "545.23.08", "aarch64", "761b84e292b94c4d330f445d36326dfff90a418e909fb0baf3d6f03e24106d08"),
    ("12.4.0", "550.54.14", "x86_64", "e6a842f4eca9490575cdb68b6b1bb78d47b95a897de48dee292c431892e57d17"),
    ("12.4.0", "550.54.14", "aarch64", "b12bfe6c36d32ecf009a6efb0024325c5fc389fca1143f5f377ae2555936e803"),
    ("12.4.1", "550.54.15", "x86_64", "367d2299b3a4588ab487a6d27276ca5d9ead6e394904f18bccb9e12433b9c4fb"),
    ("12.4.1", "550.54.15", "aarch64", "b0fbc77effa225498974625b6b08b3f6eff4a37e379f5b60f1d3827b215ad19b"),
    ("12.5.0", "555.42.02", "x86_64", "90fcc7df48226434065ff12a4372136b40b9a4cbf0c8602bb763b745f22b7a99"),
    ("12.5.0", "555.42.02", "aarch64", "e7b864c9ae27cef77cafc78614ec33cbb0a27606af9375deffa09c4269a07f04"),
    ("12.5.1", "555.42.06", "x86_64", "b5e0a779e089c86610051141c4cf498beef431858ec63398107391727ecbdb04"),
    ("12.5.1", "555.42.06", "aarch64", "353e8abc52ca80adf05002b775c7b3a2d2feefcf1c25ae13f8757f9a11efba3e"),
    ("12.6.0", "560.28.03", "x86_64", "31ab04394e69b14dd8656e2b44c2877db1a0e898dff8a7546a4c628438101b94"),
    ("12.6.0", "560.28.03", "aarch64", "398db7baca17d51ad5035c606714c96380c965fd1742478c743bc6bbb1d8f63c"),
    ("12.6.1", "560.35.03", "x86_64", "73acce7243519625f259509f5dcff6dc8fbd23dca53b852aa9ce382009e92e9d"),
    ("12.6.1", "560.35.03", "aarch64", "b39ac88184798e8c313e6ced23dd128f13ab30c199b96bd9c0bee07dbdd31400"),
    ("12.6.2", "560.35.03", "x86_64", "3729a89cb58f7ca6a46719cff110d6292aec7577585a8d71340f0dbac54fb237"),
    ("12.6.2", "560.35.03", "aarch64", "2249408848b705c18b9eadfb5161b52e4e36fcc5753647329cce93db141e5466"),
    ("12.6.3", "560.35.05", "x86_64", "81d60e48044796d7883aa8a049afe6501b843f2c45639b3703b2378de30d55d3"),
    ("12.6.3", "560.35.05", "aarch64", "213ea63a6357020978a8b0a79a8c9d12a2a5941afa1cdc69d5a3f933fa8bed04"),
    ("12.8.0", "570.86.10", "x86_64", "610867dcd6d94c4e36c4924f1d01b9db28ec08164e8af6c764f21b84200695f8"),
    ("12.8.0", "570.86.10", "aarch64", "5bc211f00c4f544da6e3fc3a549b3eb0a7e038439f5f3de71caa688f2f6b132c"),
    ("12.8.1", "570.124.06", "x86_64", "228f6bcaf5b7618d032939f431914fc92d0e5ed39ebe37098a24502f26a19797"),
    ("12.8.1", "570.124.06", "aarch64", "353cbab1b57282a1001071796efd95c1e40ec27a3375e854d12637eaa1c6107c"),
    ("12.9.0", "575.51.03", "x86_64", "bbce2b760fe2096ca1c86f729e03bf377c1519add7b2755ecc4e9b0a9e07ee43"),
    ("12.9.0", "575.51.03", "aarch64", "f3b7ae71f95d11de0a03ccfa1c0aff7be336d2199b50b1a15b03695fd15a6409"),
    ("12.9.1", "575.57.08", "x86_64", "0f6d806ddd87230d2adbe8a6006a9d20144fdbda9de2d6acc677daa5d036417a"),
    ("12.9.1", "575.57.08", "aarch64", "64f47ab791a76b6889702425e0755385f5fa216c5a9f061875c7deed5f08cdb6"),
    ("13.0.0", "580.65.06", "x86_64", "c64969f35ad99bf3f9e8acb8e3d22355150c6ca07acc16a853778600a9b65ba6"),
    ("13.0.0", "580.65.06", "aarch64", "d956c956d0aef7270f26e6d8a9dbb2aeb3bd0d2214195c0e0e230a4cd37ff3d2"),
    ("13.0.1", "580.82.07", "x86_64", "4c7ac59d1f41d67be27d140a4622801738ad71088570a0facfd6ec878a4c4100"),
    ("13.0.1", "580.82.07", "aarch64", "927e2c2a6a3e0d12e7e93df10dad6d8f3c688b9e27e9d2034f82d437ec2d2666"),
    ("13.0.2", "580.95.05", "x86_64", "81a5d0d0870ba2022efb0a531dcc60adbdc2bbff7b3ef19d6fd6d8105406c775"),
    ("13.0.2", "580.95.05", "aarch64", "93ab4c77ae2bc0f1f600ef48ccd3ff25a3203a6a6161a84511a33cbf5b5621fc"),
    ("13.1.0", "590.44.01", "x86_64", "6b4fdf2694b3d7afbc526f26412b4cf4f050b202324455053307310f53b323a7"),
    ("13.1.0", "590.44.01", "aarch64", "06cda49a7031b1c99f784237be5c852619379cbba9555036045044b9ddc99240"),
    ("13.1.1", "590.48.01", "x86_64", "24ff323723722781436804b392a48f691cb40de9808095d3e2192d0db6dfb8e4"),
    ("13.1.1", "590.48.01", "aarch64", "8adcd5d4b3e1e70f7420959b97514c0c97ec729da248d54902174c4d229bfd2c"),
    ("13.1.2", "590.48.01", "x86_64", "ad7d50d49898ea1a24518bb9c0c154f73eef3a1b3de22a05b5e3c907dbac4c1b"),
    ("13.1.2", "590.48.01", "aarch64", "9d3963ce2d0d73e2175530ccb90f604821ab91b45b41dca85a96aeb6d96978c8"),
    ("13.2.0", "595.45.04", "x86_64", "c599b651582c8f345ebde7bcf089b7dcfcd8afd7d3ea7f50525698c563a239d7"),
    ("13.2.0", "595.45.04", "aarch64", "9684ebc64988f71ef1c70846cc9d158fb27950c1355bf37c8795c346346b6a72"),
    ("13.2.1", "595.58.03", "x86_64", "5514a3fe7bcea92b25073c7c100c3e64e7961a7e1dbad6955adb8b59806053f0"),
    ("13.2.1", "595.58.03", "aarch64", "38560e0c48eba793c883ea1ada6ad4c37b744cb5284034d16fd7ee57f95dda04"),
    ("13.3.0", "610.43.02", "x86_64", "5f79488b57fe6936bc95a56f9b7e2838ab2f2ee3313b1008942206eebe06352d"),
    ("13.3.0", "610.43.02", "aarch64", "94ec4572197b65532dcf3d327460417c6527fa42ded9d5010e06ddb89e878d4c"),
)
_RELEASES_WITHOUT_CHECKSUM = "11.0.1 12.8.2 12.9.2 13.0.3 13.2.2 13.3.1 13.4.1 13.4.2 13.4.3 13.5.0 13.5.1"


def releases_of(series: str) -> list[str]:
    """Newest first, with or without a checksum."""
    releases = {*(row[0] for row in _RUNFILES), *_RELEASES_WITHOUT_CHECKSUM.split()}
    return sorted((release for release in releases if starts_with(release, series)), key=numbers, reverse=True)


def find_runfile(version: str, architecture: str) -> Runfile | None:
    """The newest runfile of a series or release whose checksum is known."""
    rows = (row for row in reversed(_RUNFILES) if row[2] == architecture and starts_with(row[0], version))
    return next((_runfile(*row) for row in rows), None)


def _runfile(release: str, driver: str | None, architecture: str, sha256: str) -> Runfile:
    """From 13.4 no driver is bundled."""
    folder = f"{series(release)}/Prod" if major(release) == 10 else release
    stem = "_".join(filter(None, ("cuda", release, driver, "linux")))
    path = f"compute/cuda/{folder}/local_installers/{stem}"
    if series(release) == "10.0":
        return Runfile(release, driver, path, sha256, _OLD_HOST)
    return Runfile(release, driver, path + ("_sbsa.run" if architecture == "aarch64" else ".run"), sha256)
