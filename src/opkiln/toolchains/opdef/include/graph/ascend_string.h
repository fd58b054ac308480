// The string type of the toolkit's interfaces.
#pragma once
#include <string>

namespace ge {
class AscendString {
public:
    AscendString() = default;
    AscendString(const char* text) { text_ += text ? text : ""; }
    AscendString(const char* text, size_t length) { text_.append(text, length); }
    const char* GetString() const { return text_.c_str(); }
    size_t GetLength() const { return text_.size(); }
    bool operator==(const AscendString& other) const { return text_.compare(other.text_) == 0; }
    bool operator!=(const AscendString& other) const { return !(*this == other); }
    bool operator<(const AscendString& other) const { return text_.compare(other.text_) < 0; }

private:
    std::string text_;
};
}  // namespace ge
