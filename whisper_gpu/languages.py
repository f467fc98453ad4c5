"""The languages that Whisper knows, and the ways that people name them."""

import difflib
import re

from whisper_gpu.errors import OptionError

# In the order of their tokens. Only the large-v3 vocabulary has the last one.
LANGUAGES: dict[str, str] = {
    "en": "English", "zh": "Chinese", "de": "German", "es": "Spanish", "ru": "Russian",
    "ko": "Korean", "fr": "French", "ja": "Japanese", "pt": "Portuguese", "tr": "Turkish",
    "pl": "Polish", "ca": "Catalan", "nl": "Dutch", "ar": "Arabic", "sv": "Swedish",
    "it": "Italian", "id": "Indonesian", "hi": "Hindi", "fi": "Finnish", "vi": "Vietnamese",
    "he": "Hebrew", "uk": "Ukrainian", "el": "Greek", "ms": "Malay", "cs": "Czech",
    "ro": "Romanian", "da": "Danish", "hu": "Hungarian", "ta": "Tamil", "no": "Norwegian",
    "th": "Thai", "ur": "Urdu", "hr": "Croatian", "bg": "Bulgarian", "lt": "Lithuanian",
    "la": "Latin", "mi": "Maori", "ml": "Malayalam", "cy": "Welsh", "sk": "Slovak", "te": "Telugu",
    "fa": "Persian", "lv": "Latvian", "bn": "Bengali", "sr": "Serbian", "az": "Azerbaijani",
    "sl": "Slovenian", "kn": "Kannada", "et": "Estonian", "mk": "Macedonian", "br": "Breton",
    "eu": "Basque", "is": "Icelandic", "hy": "Armenian", "ne": "Nepali", "mn": "Mongolian",
    "bs": "Bosnian", "kk": "Kazakh", "sq": "Albanian", "sw": "Swahili", "gl": "Galician",
    "mr": "Marathi", "pa": "Punjabi", "si": "Sinhala", "km": "Khmer", "sn": "Shona", "yo": "Yoruba",
    "so": "Somali", "af": "Afrikaans", "oc": "Occitan", "ka": "Georgian", "be": "Belarusian",
    "tg": "Tajik", "sd": "Sindhi", "gu": "Gujarati", "am": "Amharic", "yi": "Yiddish", "lo": "Lao",
    "uz": "Uzbek", "fo": "Faroese", "ht": "Haitian Creole", "ps": "Pashto", "tk": "Turkmen",
    "nn": "Nynorsk", "mt": "Maltese", "sa": "Sanskrit", "lb": "Luxembourgish", "my": "Myanmar",
    "bo": "Tibetan", "tl": "Tagalog", "mg": "Malagasy", "as": "Assamese", "tt": "Tatar",
    "haw": "Hawaiian", "ln": "Lingala", "ha": "Hausa", "ba": "Bashkir", "jw": "Javanese",
    "su": "Sundanese", "yue": "Cantonese",
}  # fmt: skip

# Other names, and the ISO 639 codes that differ from Whisper's.
_ALIASES = {
    "ca": ("valencian",),
    "es": ("castilian",),
    "fa": ("farsi",),
    "he": ("iw",),
    "ht": ("haitian",),
    "jw": ("jv",),
    "lb": ("letzeburgesch",),
    "my": ("burmese",),
    "nl": ("flemish",),
    "no": ("nb", "bokmål"),
    "pa": ("panjabi",),
    "ps": ("pushto",),
    "ro": ("moldavian", "moldovan"),
    "si": ("sinhalese",),
    "tl": ("fil", "filipino"),
    "zh": ("cmn", "mandarin"),
}

AUTO = "auto"  # asks for detection
CHINESE_LANGUAGES = ("zh", "yue")
# A locale's script goes before its region, except that Hong Kong has traditional forms of its own.
_SCRIPTS = {
    "hans": "simplified", "hk": "hong_kong", "mo": "hong_kong", "hant": "traditional",
    "tw": "traditional", "cn": "simplified", "sg": "simplified", "my": "simplified",
}  # fmt: skip

_CODES = {
    spelling: code
    for code, name in LANGUAGES.items()
    for spelling in (code, name.lower(), *_ALIASES.get(code, ()))
}


def language_code(text: str) -> str:
    """Whisper's code for a code, an English name or a locale: `de`, `German`, `pt-BR`."""
    spelling = text.strip().lower()
    words = re.split("[-_ ]", spelling)
    if code := _CODES.get(" ".join(words)) or _CODES.get(re.split("[-_]", spelling)[0]):
        return code
    close = difflib.get_close_matches(spelling, _CODES, n=1, cutoff=0.75)
    remedy = (
        f"did you mean {LANGUAGES[_CODES[close[0]]]} ({_CODES[close[0]]})?"
        if close
        else "give a code such as 'de' or an English name such as 'German'"
    )
    raise OptionError(f"unknown language {text!r}: {remedy}")


def checked_language(text: str) -> str:
    """AUTO, or Whisper's code. For Chinese, a script that the text asks for follows: `zh-tw`."""
    if text.strip().lower() == AUTO:
        return AUTO
    code = language_code(text)
    subtags = re.split("[-_.]", text.strip().lower())[1:]
    if code in CHINESE_LANGUAGES:
        return next((f"{code}-{tag}" for tag in _SCRIPTS if tag in subtags), code)
    return code


def code_and_script(language: str) -> tuple[str, str | None]:
    """The two parts of a checked language."""
    code, _, tag = language.partition("-")
    return code, _SCRIPTS.get(tag)
