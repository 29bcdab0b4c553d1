/* HTTP dates, by arithmetic: the C library would consult the locale and read the time zone's file. */
#include <stdio.h>

#include "proto/fields.h"
#include "proto/syntax.h"

enum {
        MINUTE = 60,
        HOUR = 60 * MINUTE,
        DAY = 24 * HOUR,
        WEEK_DAYS = 7,
        MONTHS = 12,
        EPOCH_YEAR = 1970,
        EPOCH_WEEKDAY = 4,
        LAST_YEAR = 9999,
        SHORT_NAME = 3,
};

typedef struct Date {
        int year, month, day; /* the month counts from 0, the day from 1 */
        int hour, minute, second;
} Date;

static const char *const weekdays[WEEK_DAYS] = { "Sunday",   "Monday", "Tuesday", "Wednesday",
                                                 "Thursday", "Friday", "Saturday" };
static const char *const months[MONTHS] = { "Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                            "Jul", "Aug", "Sep", "Oct", "Nov", "Dec" };

/* Conversions as in strftime(3). */
static const char *const forms[] = {
        "%a, %d %b %Y %H:%M:%S GMT",
        "%A, %d-%b-%y %H:%M:%S GMT",
        "%a %b %e %H:%M:%S %Y",
};

static int64_t leap_days_through(int year) {
        return year / 4 - year / 100 + year / 400;
}

/* From the epoch to the first of a month. Month 12 is the next year's January. */
static int64_t days_before(int year, int month) {
        static const int passed[MONTHS + 1] = { 0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365 };
        int64_t leap_days = leap_days_through(month > 1 ? year : year - 1) - leap_days_through(EPOCH_YEAR);
        return (int64_t) (year - EPOCH_YEAR) * passed[MONTHS] + passed[month] + leap_days;
}

DateText date_format(int64_t seconds) {
        int64_t last = days_before(LAST_YEAR, MONTHS) * DAY - 1;
        seconds = seconds < 0 ? 0 : MIN(seconds, last);
        int64_t days = seconds / DAY;
        int time = (int) (seconds % DAY);

        int year = EPOCH_YEAR + (int) (days / 366);
        while (days_before(year, MONTHS) <= days)
                year++;
        int month = 0;
        while (month < MONTHS - 1 && days_before(year, month + 1) <= days)
                month++;

        DateText date;
        if (snprintf(date.text, sizeof(date.text), "%.3s, %02d %s %d %02d:%02d:%02d GMT",
                     weekdays[(days + EPOCH_WEEKDAY) % WEEK_DAYS],
                     (int) (days - days_before(year, month)) + 1, months[month], year, time / HOUR,
                     time % HOUR / MINUTE, time % MINUTE) < 0)
                date.text[0] = '\0';
        return date;
}

static bool take_digits(Slice *text, size_t count, uint64_t limit, int *value) {
        Slice digits = slice_take(text, count);
        uint64_t number;
        if (digits.size < count || slice_to_number(digits, limit, &number) < 0)
                return false;
        *value = (int) number;
        return true;
}

static bool take_word(Slice *text, const char *word, size_t length) {
        if (text->size < length || memcmp(text->data, word, length) != 0)
                return false;
        slice_take(text, length);
        return true;
}

static bool take_weekday(Slice *text, bool whole) {
        for (size_t i = 0; i < WEEK_DAYS; i++)
                if (take_word(text, weekdays[i], whole ? strlen(weekdays[i]) : SHORT_NAME))
                        return true;
        return false;
}

static bool take_month(Slice *text, int *month) {
        for (*month = 0; *month < MONTHS; (*month)++)
                if (take_word(text, months[*month], SHORT_NAME))
                        return true;
        return false;
}

static bool take_short_year(Slice *text, int *year) {
        if (!take_digits(text, 2, 99, year))
                return false;
        *year += *year < EPOCH_YEAR % 100 ? 2000 : 1900;
        return true;
}

static bool take_conversion(Slice *text, char conversion, Date *date) {
        switch (conversion) {
        case 'a':
        case 'A':
                return take_weekday(text, conversion == 'A');
        case 'b':
                return take_month(text, &date->month);
        case 'd':
                return take_digits(text, 2, 31, &date->day);
        case 'e':
                return take_digits(text, take_word(text, " ", 1) ? 1 : 2, 31, &date->day);
        case 'y':
                return take_short_year(text, &date->year);
        case 'Y':
                return take_digits(text, 4, LAST_YEAR, &date->year);
        case 'H':
                return take_digits(text, 2, 23, &date->hour);
        case 'M':
                return take_digits(text, 2, 59, &date->minute);
        default:
                return take_digits(text, 2, 60, &date->second);
        }
}

static bool date_match(Slice text, const char *form, Date *date) {
        for (; *form; form++) {
                bool converts = *form == '%';
                form += converts;
                if (!(converts ? take_conversion(&text, *form, date) : take_word(&text, form, 1)))
                        return false;
        }
        return text.size == 0;
}

int date_parse(const char *text, int64_t *seconds) {
        for (size_t i = 0; i < ELEMENTS(forms); i++) {
                Date date = { 0 };
                if (!date_match(slice_trim(slice_of(text)), forms[i], &date))
                        continue;

                int64_t days = days_before(date.year, date.month) + date.day - 1;
                if (date.year == 0 || date.day == 0 || days >= days_before(date.year, date.month + 1))
                        return -EINVAL;
                int time = date.hour * HOUR + date.minute * MINUTE + date.second;
                *seconds = days * DAY + time;
                return 0;
        }
        return -EINVAL;
}
