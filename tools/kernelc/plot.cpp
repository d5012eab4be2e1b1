#include "tools/kernelc/plot.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

namespace kernelc::cli {
namespace {

// In pixels. The legend is to the right of the frame.
constexpr double kLeft = 70;
constexpr double kRight = 650;
constexpr double kTop = 40;
constexpr double kBottom = 440;
constexpr double kWidth = 900;
constexpr double kHeight = 490;

// Okabe and Ito's, which the colour-blind can tell apart.
constexpr std::array kColours{"#000000", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"};

// Names come from users' files. XML has no way to hold a control character.
std::string escaped(std::string_view text) {
  std::string safe;
  for (const char letter : text) {
    const bool is_markup = letter == '<' || letter == '>' || letter == '&';
    safe += is_markup ? fmt::format("&#{};", int{letter})
                      : std::string(1, static_cast<unsigned char>(letter) < ' ' ? ' ' : letter);
  }
  return safe;
}

std::string text_at(double x, double y, std::string_view text, std::string_view attributes = "") {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", x, y, attributes, escaped(text));
}

bool can_show(const Plot::Point& point) { return point.x > 0 && point.y > 0 && std::isfinite(point.x + point.y); }

// Whole powers of ten.
struct Axis {
  Axis(const Plot& plot, double Plot::Point::* coordinate, double first_pixel, double last_pixel)
      : from(first_pixel), to(last_pixel) {
    std::vector<double> logarithms;
    for (const Plot::Series& series : plot.series) {
      for (const Plot::Point& point : series.points | std::views::filter(can_show))
        logarithms.push_back(std::log10(point.*coordinate));
    }
    if (logarithms.empty()) return;
    low = static_cast<int>(std::floor(std::ranges::min(logarithms)));
    high = std::max(static_cast<int>(std::ceil(std::ranges::max(logarithms))), low + 1);
  }

  double pixel(double value) const { return from + (std::log10(value) - low) / (high - low) * (to - from); }

  double from;
  double to;
  int low = 0;
  int high = 1;
};

std::string grid(const Axis& across, const Axis& up) {
  std::string svg;
  for (int power = across.low; power <= across.high; ++power) {
    const double value = std::pow(10, power);
    svg += fmt::format("<path d='M{:.1f} {}V{}' stroke='#ddd'/>\n", across.pixel(value), kTop, kBottom) +
           text_at(across.pixel(value), kBottom + 16, fmt::format("{:g}", value), "text-anchor='middle'");
  }
  for (int power = up.low; power <= up.high; ++power) {
    const double value = std::pow(10, power);
    svg += fmt::format("<path d='M{} {:.1f}H{}' stroke='#ddd'/>\n", kLeft, up.pixel(value), kRight) +
           text_at(kLeft - 6, up.pixel(value) + 4, fmt::format("{:g}", value), "text-anchor='end'");
  }
  return svg;
}

std::string drawn(const Plot::Series& series, size_t number, const Axis& across, const Axis& up) {
  const char* colour = kColours.at(number % kColours.size());
  const auto mark = [](double x, double y) {
    return fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='4'/>\n", x, y);
  };
  const auto line = [&](std::string_view points) {
    return fmt::format("<polyline points='{}' fill='none' stroke='{}' stroke-width='2'/>\n", points, colour);
  };
  std::string marks;
  std::string path;
  for (const auto& [x, y, label] : series.points | std::views::filter(can_show)) {
    path += fmt::format("{:.1f},{:.1f} ", across.pixel(x), up.pixel(y));
    marks += mark(across.pixel(x), up.pixel(y)) +
             (label.empty() ? "" : text_at(across.pixel(x) + 7, up.pixel(y) + 14, label));
  }
  const double row = kTop + 10 + 20 * static_cast<double>(number);
  const std::string key =
      series.is_line ? line(fmt::format("{0},{1} {2},{1}", kRight + 16, row, kRight + 36)) : mark(kRight + 26, row);
  return fmt::format("<g fill='{}'>\n{}{}{}</g>\n", colour, series.is_line ? line(path) : marks, key,
                     text_at(kRight + 42, row + 4, series.name));
}

}  // namespace

std::string Plot::svg() const {
  const Axis across(*this, &Point::x, kLeft, kRight);
  const Axis up(*this, &Point::y, kBottom, kTop);
  std::string svg = fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
      "font-family='sans-serif' "
      "font-size='12'>\n<rect width='100%' height='100%' fill='white'/>\n",
      kWidth, kHeight);
  svg += grid(across, up) + text_at(kLeft, kTop - 16, title, "font-size='15'") +
         text_at((kLeft + kRight) / 2, kHeight - 12, x_name, "text-anchor='middle'") +
         text_at(-(kTop + kBottom) / 2, 16, y_name, "text-anchor='middle' transform='rotate(-90)'");
  for (size_t number = 0; number < series.size(); ++number) svg += drawn(series[number], number, across, up);
  return svg + "</svg>\n";
}

}  // namespace kernelc::cli
